"""The target for NVIDIA's GPUs: a thread for each world."""
