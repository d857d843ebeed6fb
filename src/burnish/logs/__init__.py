"""The Session record and the readers that produce it."""
