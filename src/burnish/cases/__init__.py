"""Cases and the golden set."""
