"""Figures that `--help` shows. This module imports nothing, so that the help loads quickly."""

MAX_TRAFFIC = 2000
MOVE_MARGIN = 0.05
DEFAULT_TABLE_PERIOD = "7d"
DEFAULT_TABLE_LIMIT = 1000
