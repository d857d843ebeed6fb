"""Replacing personal details and secrets with placeholders."""

from burnish.privacy.placeholder import invented, placeholders
from burnish.privacy.redactor import Redactor, masked, restored

__all__ = ["Redactor", "invented", "masked", "placeholders", "restored"]
