"""How a learner may sample: the wrappers, the batched and the stepping path, and toy-text tables."""

from .wrappers import ForwardAccess, GenerativeAccess, RewardFree

__all__ = ["ForwardAccess", "GenerativeAccess", "RewardFree"]
