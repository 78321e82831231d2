"""What the MDP agents held in format 1."""

from .shared import Migration

MIGRATIONS: dict[str, Migration] = {}
