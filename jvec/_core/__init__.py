"""The core, in reading order: env, spaces, state, policy, transition, batch, rollout."""
