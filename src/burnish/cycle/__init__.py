"""A cycle: its stages, their records, and the driver for one machine."""
