"""The driver that runs the stages on Google Cloud, with nobody watching."""
