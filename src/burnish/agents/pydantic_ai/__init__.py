"""Agents built with Pydantic AI. This is imported only when the owner's module has one."""
