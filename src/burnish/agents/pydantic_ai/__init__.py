"""Agents built with Pydantic AI. Nothing imports this until it has met one."""
