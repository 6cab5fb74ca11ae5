"""The maps over one world's life: batches, time, restarts, devices and back ends."""
