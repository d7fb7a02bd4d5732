"""Source in; signatures, accesses and generated source out. Needs no device."""
