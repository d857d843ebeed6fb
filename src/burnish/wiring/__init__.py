"""From a config to the parts that it names. Only this package and `models.resolve` import `local`."""
