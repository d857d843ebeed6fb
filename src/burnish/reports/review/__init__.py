"""The review page: labelling sessions, and deciding on a waiting prompt."""
