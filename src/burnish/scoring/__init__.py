"""Scoring sessions: the judges, the other scorers, and the panel that combines them."""
