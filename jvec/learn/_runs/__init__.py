"""A run: the loop around an `Algorithm`, and its folder. It knows only the protocol."""
