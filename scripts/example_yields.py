"""Replay a table of reaction yields as a lab would: batches of 8 experiments, until one yields 95."""

import numpy as np

from harness import FRESH, data_file, main, over, report
from lowrank_agents import LowRankThompson
from lowrank_envs.tables import read_matrix

BATCH, GOAL = 8, 95


def _experiments(seed, yields, guided):
    """How many experiments it takes. One that the table leaves blank is spent, and teaches nothing."""
    agent, order = (
        LowRankThompson(shape=yields.shape, seed=seed),
        np.random.default_rng(seed).permutation(yields.size),
    )
    for done in range(0, yields.size, BATCH):
        batch = agent.ask(BATCH, fresh=True) if guided else order[done : done + BATCH]  # as `lowrank suggest`
        results = yields.flat[batch]
        if (results >= GOAL).any():
            return done + BATCH
        agent.tell(batch[~np.isnan(results)], results[~np.isnan(results)])
    return yields.size


def replay():
    """Experiments to reach a yield of 95, over 200 replays."""
    if path := data_file("reaction_yields.csv"):
        yields = read_matrix(path).values
        report("share of entries that reach it", np.mean(yields >= GOAL))
        for name, guided in (("suggested", True), ("random", False)):
            needed = over(_experiments, range(FRESH, FRESH + 200), yields, guided)
            report(f"{name}: mean", np.mean(needed))
            report(f"{name}: 90th percentile", np.quantile(needed, 0.9))


if __name__ == "__main__":
    main(replay)
