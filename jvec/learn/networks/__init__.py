"""What the built-in algorithms make their policies and value functions from."""
