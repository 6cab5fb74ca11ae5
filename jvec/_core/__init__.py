"""The core. Read env, state, policy, transition, batch and rollout, in that order."""
