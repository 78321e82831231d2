"""Where the package looks for ``UCBVI``."""

from .counting import UCBVI

__all__ = ["UCBVI"]
