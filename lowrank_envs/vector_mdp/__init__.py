"""A low-rank MDP whose states are vectors."""

from .env import LowRankVectorMDP, VectorMDPLanes

__all__ = ["LowRankVectorMDP", "VectorMDPLanes"]
