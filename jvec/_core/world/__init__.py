"""One world's life: its environment, spaces, state, keys, policy and steps."""
