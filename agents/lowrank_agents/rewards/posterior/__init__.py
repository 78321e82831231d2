"""Sampling the posterior of the reward model, for the agents.

``Sampler`` runs Gibbs sweeps as the observations grow. ``Moments`` reads one sweep, cheaply enough for every
decision, and ``Posterior`` sums up many. ``search`` finds the best entries without building the grid.
"""

from .chain import NO_ARMS, Chain
from .draws import Posterior
from .moments import Moments
from .sampler import Sampler
from .summary import Summary

__all__ = ["NO_ARMS", "Chain", "Moments", "Posterior", "Sampler", "Summary"]
