"""The loop: observe, decide, look, act."""
