"""Gibbs sampling of the reward model: ``Sampler`` runs sweeps, and ``Posterior`` sums up many."""

from .link import Stated
from .posterior import Posterior
from .sampler import Sampler

__all__ = ["Posterior", "Sampler", "Stated"]
