"""Small arcade games with the rules of MinAtar."""
