"""Multi-agent particle worlds, equal to mpe2."""
