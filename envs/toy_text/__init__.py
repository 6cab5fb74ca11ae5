"""Tabular tasks, equal to Gymnasium's `toy_text`."""
