"""A Python function in; commands and guards out."""
