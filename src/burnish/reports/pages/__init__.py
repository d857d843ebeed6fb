"""Self-contained HTML pages: one for each run, and the history."""
