"""Builds the parts that a config names. Only this package and `models.resolve` import `local`."""
