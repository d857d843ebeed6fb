"""Replacing personal details and secrets with placeholders."""

from burnish.privacy.placeholder import placeholders
from burnish.privacy.redactor import Redactor, masked

__all__ = ["Redactor", "masked", "placeholders"]
