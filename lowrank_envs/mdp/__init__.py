"""MDP environments and their families of kernels."""

from .env import LowRankMDP

__all__ = ["LowRankMDP"]
