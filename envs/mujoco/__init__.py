"""Gymnasium's MuJoCo tasks, on `jvec.physics`."""
