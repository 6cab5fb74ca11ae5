"""Many alike agents under continuous control."""
