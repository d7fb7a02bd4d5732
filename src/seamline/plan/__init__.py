"""Commands, hazards and segments: plain data that needs no device."""
