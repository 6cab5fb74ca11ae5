"""Partly seen mazes, equal to MiniGrid."""
