"""One episode for each seed, matches, and their statistics."""
