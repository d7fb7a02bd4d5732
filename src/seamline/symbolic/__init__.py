"""Stand-ins for the numbers and host arrays of a call, while its function is recorded."""
