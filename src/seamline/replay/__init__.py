"""A recording in; its effects out, at each call."""
