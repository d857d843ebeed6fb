"""Running an agent on cases, with no side effects."""
