"""Exact planning: a kernel and rewards in, a policy and its values out."""

from .plan import Plan
from .solver import evaluate, normalised_gap, solve, value_gap

__all__ = ["Plan", "evaluate", "normalised_gap", "solve", "value_gap"]
