"""The Bayesian model behind LowRankThompson and LowRankLUCB.

    M = μ + UVᵀ + E,    uᵢ ~ N(a, A),    vⱼ ~ N(b, B),    Eᵢⱼ ~ N(0, τ²),    reward ~ N(Mᵢⱼ, σ²)

(a, A) and (b, B) have normal-inverse-Wishart priors. ``gibbs`` samples the model, ``picks`` finds the best
entry of a sample, and ``chain`` keeps the sampler's state as the data grow.
"""

from .chain import NO_ARMS, Chain
from .summary import Summary

__all__ = ["NO_ARMS", "Chain", "Summary"]
