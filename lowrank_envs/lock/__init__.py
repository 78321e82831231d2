"""The combination lock with noisy vector observations."""

from .env import LowRankLock
from .lanes import LockLanes

__all__ = ["LockLanes", "LowRankLock"]
