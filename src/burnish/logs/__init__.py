"""Readers that turn logs, traces and transcripts into sessions. `sources.py` is the entry point."""
