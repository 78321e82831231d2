"""Gymnasium environments whose rewards or transitions form a matrix with hidden low rank.

Importing the package registers the ids. The public names, listed in ``__init__.pyi``, load on first use.
"""

import gymnasium
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _id, _entry_point in {
    "LowRankBandit-v0": "lowrank_envs.bandit:LowRankBandit",
    "LowRankContextualBandit-v0": "lowrank_envs.bandit:LowRankContextualBandit",
    "LowRankMDP-v0": "lowrank_envs.mdp:LowRankMDP",
}.items():
    # The environments check their own input and call order, which is cheaper than two wrappers.
    gymnasium.register(
        _id, _entry_point, max_episode_steps=1000, disable_env_checker=True, order_enforce=False
    )
