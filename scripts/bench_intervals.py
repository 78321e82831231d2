"""How often the 95% intervals of ``lowrank compare`` hold the truth, on scores of known laws."""

import numpy as np

from harness import main, report
from lowrank_agents.comparing import statistics

SEED = 3000
REPEATS = 2000
LAWS = {
    "normal": (lambda rng, size: rng.normal(size=size), 0.0),
    "exponential": (lambda rng, size: rng.exponential(size=size), 1.0),
    "log-normal": (lambda rng, size: rng.lognormal(size=size), np.exp(0.5)),
}


def coverage():
    """The share of intervals for a mean that hold it."""
    rng = np.random.default_rng(SEED)
    for name, (draw, truth) in LAWS.items():
        for seeds in (5, 10, 30):
            _, low, high = np.transpose([statistics.mean(scores) for scores in draw(rng, (REPEATS, seeds))])
            report(f"{name} scores, {seeds} seeds", np.mean((low <= truth) & (truth <= high)))


if __name__ == "__main__":
    main(coverage)
