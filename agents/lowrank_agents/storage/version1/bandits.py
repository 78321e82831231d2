"""What the bandit agents that seek reward held in format 1."""

from .shared import Migration

MIGRATIONS: dict[str, Migration] = {}
