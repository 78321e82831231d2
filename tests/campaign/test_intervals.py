"""The intervals of measured combinations hold, though noise cannot be told from interactions."""

import numpy as np
import pandas as pd

from lowrank_agents import Campaign
from lowrank_envs import LowRankBandit


def test_few_noisy_results_with_no_repeats_are_covered():
    reaches = []
    for seed in range(20, 32):
        means = LowRankBandit((4, 3, 6, 8), 2, instance_seed=seed).means
        rng = np.random.default_rng(seed)
        entries = np.unravel_index(rng.choice(means.size, 30, replace=False), means.shape)
        levels = {
            name: [f"L{level}" for level in range(n)] for name, n in zip("abcd", means.shape, strict=True)
        }
        runs = pd.DataFrame(
            {name: np.array(levels[name])[at] for name, at in zip(levels, entries, strict=True)}
        )
        campaign = Campaign(levels, seed=0)
        campaign.tell(runs, rng.normal(means[entries], 0.7 * means.std()))
        found = campaign.predict(runs)
        centres = (found["high"] + found["low"]) / 2
        reaches.extend(np.abs(means[entries] - centres) / (found["high"] - centres))
    assert np.mean(np.array(reaches) <= 1) > 0.9
    assert np.mean(np.array(reaches) <= 0.5) < 0.9  # intervals of half the width would be rejected
