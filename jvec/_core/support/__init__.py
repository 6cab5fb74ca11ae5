"""What the rest of the core is built from: checks of arguments, limits, loading and pytrees."""
