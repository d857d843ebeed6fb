"""Judging sessions."""
