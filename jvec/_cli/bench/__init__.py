"""`jvec bench`: timing, checking a device, and reports of both."""
