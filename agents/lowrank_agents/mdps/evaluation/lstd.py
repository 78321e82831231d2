"""Fitted Q evaluation in linear features: least-squares temporal differences (LSTD).

Ridge regression of the backups r + γ·Q(x′, π(x′)) on features Φ of the logged (x, a) has the fixed point
θ = A⁻¹Φᵀr, with A = Φᵀ(Φ − γΦ′) + λI (Bradtke and Barto 1996, "Linear Least-Squares Algorithms for Temporal
Difference Learning"). The value from starts with mean features φ₀ is then Σ wᵢ·rᵢ, where w = Φu and
u = A⁻ᵀφ₀: these weights estimate the policy's discounted visits to each step. The variance is Σ wᵢ²·δᵢ², for
residuals δ (Duan and Wang 2020, arXiv:2002.09516), plus λσ²‖u‖² for what the ridge hides, as in a Gaussian
process. Two biases are added in square. The ridge's is λ·uᵀθ. That of the features is Σ (wᵢ − dᵢ)·δᵢ, for the
true visits d. These are never negative, so it is taken to be Σ |wᵢ·δᵢ| over the negative weights, times the
share of the residuals that is misfit and not noise: their correlation between neighbouring afterstates.
"""

import numpy as np
from scipy.spatial import KDTree

from lowrank_envs.support.checks import Floats

from ...spectral.splits import CLEAR, z_score
from .features import RIDGE, SAMPLE

_NOVELTY_RIDGE = 1e-3  # below the fit's, so that smoothness alone backs fewer steps


class LSTD:
    """The fit for one policy.

    Args:
        features: of n logged steps, then of the policy's n next ones, then of its k first ones.
        afterstates: where those are predicted to lead.
        rewards: (n,).
        discounts: (n,), γ, or zero where the episode ended.

    Attributes:
        start_values: (k,).
        squared_error: of their mean, for fixed starts.
        is_coarse: whether the residuals of neighbouring afterstates are clearly correlated.
        spread: the variance of the values of the logged steps.
        episodes: Σw / Σw², the effective sample size over the length of an episode.
        exit_chances: (k,), the discounted number of novel steps, beyond those that chance explains. A step is
            novel if its leverage is above one: the log knows less of it than one sample would.
    """

    def __init__(self, features: Floats, afterstates: Floats, rewards: Floats, discounts: Floats) -> None:
        count = len(rewards)
        size = features.shape[1]
        logged, ahead, first = np.split(features, [count, 2 * count])
        penalty = RIDGE * (np.arange(size) > 0)
        gram = logged.T @ logged
        system = gram + np.diag(penalty) - logged.T @ (discounts[:, None] * ahead)
        inverse = np.linalg.inv(system)
        theta = inverse @ (rewards @ logged)
        dual = first.mean(axis=0) @ inverse
        weights = logged @ dual
        self.start_values = first @ theta
        self.spread = (logged @ theta).var()
        self.episodes = max(weights.sum(), 0) / (weights @ weights)

        precision = np.linalg.inv(gram + _NOVELTY_RIDGE * np.eye(size))
        leverages, of_next, of_first = (((x @ precision) * x).sum(axis=1) for x in (logged, ahead, first))
        own_novel = np.count_nonzero(leverages > 1 / 2)  # left out, a step of leverage h has h / (1 − h)
        by_chance = 2 * (np.sqrt(own_novel) + 1) ** 2 / count
        novel = discounts * ((of_next > 1) - by_chance)
        self.exit_chances = np.where(of_first > 1, 1, first @ (inverse @ (novel @ logged)))

        residuals = rewards + discounts * (ahead @ theta) - logged @ theta
        noise = residuals @ residuals / max((1 - leverages).sum(), 1)
        variance = weights**2 @ (residuals**2 + leverages * noise) + noise * penalty @ dual**2
        probes = np.arange(1, count, 2)[:: 1 + count // (2 * SAMPLE)]  # odd steps, beside even
        nearest = 2 * KDTree(afterstates[:count:2]).query(afterstates[probes])[1]
        products = residuals[probes] * residuals[nearest]
        self.is_coarse = z_score(products) > CLEAR
        misfit = products.sum() / (len(probes) * noise or 1)
        biases = np.array([dual @ (penalty * theta), misfit * np.maximum(-weights, 0) @ np.abs(residuals)])
        self.squared_error = variance + biases @ biases
