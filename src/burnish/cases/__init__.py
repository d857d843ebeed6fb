"""Cases and the golden set. `mining.py` turns scored sessions into cases, and `golden_set.py` stores them."""
