"""Classic control, equal to Gymnasium's `classic_control`."""
