"""Checkpoints of any pytree, which survive a crash."""
