"""An environment's spaces as an agent sees them."""

from lowrank_envs.support.spaces import Spaces

__all__ = ["Spaces"]
