"""Where the package looks for ``RMax``."""

from .counting import RMax

__all__ = ["RMax"]
