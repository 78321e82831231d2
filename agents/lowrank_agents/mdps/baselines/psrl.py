"""Where the package looks for ``PSRL``."""

from .counting import PSRL

__all__ = ["PSRL"]
