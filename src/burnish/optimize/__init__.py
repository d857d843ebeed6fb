"""The teacher and the optimizers."""
