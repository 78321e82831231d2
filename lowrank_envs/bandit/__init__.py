"""Bandit environments and their families of reward matrices."""

from .envs import LowRankBandit, LowRankContextualBandit

__all__ = ["LowRankBandit", "LowRankContextualBandit"]
