"""Records, evidence and decisions. Pure: the standard library only, no clock and no I/O."""
