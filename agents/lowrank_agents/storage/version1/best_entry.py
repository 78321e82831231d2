"""What the searches for a best entry held in format 1."""

from .shared import Migration

MIGRATIONS: dict[str, Migration] = {}
