"""Agents built with Google's Agent Development Kit."""
