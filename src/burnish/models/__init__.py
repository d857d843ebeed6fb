"""Resolving model names, and calling models within a quota and a budget."""
