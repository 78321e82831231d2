"""Campaigns replayed on whole tables of results: experiments to reach the top 1%, intervals, and time.

LOWRANK_SEEDS lowers the number of replays. BayBE gets a twentieth of them, and Optuna a quarter.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from campaign_rivals import BayBE, GaussianProcess, Optuna, Random
from harness import FRESH, data_file, main, over, peak_memory, report
from lowrank_agents import Campaign

SEEDS = int(os.environ.get("LOWRANK_SEEDS", 200))
BATCH = 5
CAP = 100  # a replay that has not reached the top by then counts as this many


class Task(NamedTuple):
    """A table; the lines that may be asked, and those known at the start; descriptors by factor."""

    combinations: pd.DataFrame
    results: np.ndarray
    open: np.ndarray
    known: np.ndarray
    features: dict
    where: dict | None = None


class Ours:
    def __init__(self, task, seed):
        self.task = task
        self.campaign = Campaign(task.combinations, features=task.features, seed=seed)
        self.lines = pd.MultiIndex.from_frame(task.combinations)

    def ask(self, count):
        batch = self.campaign.ask(count, self.task.where)
        return list(self.lines.get_indexer(pd.MultiIndex.from_frame(batch.iloc[:, :-3])))

    def tell(self, lines, results):
        self.campaign.tell(self.task.combinations.iloc[lines], results)


def task_of(table, features=None):
    table = table.reset_index(drop=True)
    lines = np.arange(len(table))
    return Task(table.iloc[:, :-1], table.iloc[:, -1].to_numpy(), lines, lines[:0], features or {})


@cache
def read(name, index_col=None):
    path = data_file(name) or sys.exit()
    return pd.read_csv(path, index_col=index_col)


def amination(seed):
    return task_of(read("amination.csv.gz"))


def arylation(seed):
    return task_of(read("arylation.csv"))


def described(seed):
    features = {name: read(f"amination_{name}_features.csv", 0) for name in ("additive", "aryl_halide")}
    return amination(seed)._replace(features=features)


def noise_for_descriptors(seed):
    rng = np.random.default_rng(seed)
    task = described(seed)
    return task._replace(features={n: t * 0 + rng.normal(size=t.shape) for n, t in task.features.items()})


def new_halide(seed):
    """300 random results on the other aryl halides are known; each halide takes its turn."""
    task = described(seed)
    halides = task.combinations["aryl_halide"]
    new = halides.unique()[seed % halides.nunique()]
    known = np.random.default_rng(seed).choice(np.flatnonzero(halides != new), 300, replace=False)
    return task._replace(open=np.flatnonzero(halides == new), known=known, where={"aryl_halide": new})


def new_halide_undescribed(seed):
    return new_halide(seed)._replace(features={})


def _long(name, sign, shape, seed):
    """A random block of a matrix, as a table of two factors."""
    matrix = read(name, 0).rename(index=str)
    matrix = matrix.sample(shape[0], random_state=seed).sample(shape[1], axis=1, random_state=seed)
    table = (sign * matrix).rename_axis("row").reset_index().melt("row", var_name="col")
    return task_of(table.dropna())


def yields_as_matrix(seed):
    return _long("reaction_yields.csv", 1, (45, 92), seed)


def accuracies(seed):
    return _long("model_accuracy.csv", 1, (40, 60), seed)


def latencies(seed):
    return _long("query_latency.csv", -1, (60, 49), seed)


def _grid(levels, values):
    table = pd.DataFrame(product(*levels), columns=[f"factor {at}" for at in range(len(levels))])
    return table.assign(result=values.ravel())


def _names(shape):
    return [[f"level {at}" for at in range(size)] for size in shape]


def positive_rank_3(seed):
    rng = np.random.default_rng(seed)
    shape = (10, 8, 6, 5)
    values = np.einsum("ak,bk,ck,dk->abcd", *(rng.gamma(2, size=(size, 3)) for size in shape))
    return task_of(_grid(_names(shape), values + 0.05 * values.std() * rng.normal(size=shape)))


def signed_rank_2(seed):
    """No factor has a main effect."""
    rng = np.random.default_rng(seed)
    shape = (12, 12, 12)
    values = np.einsum("ak,bk,ck->abc", *(rng.normal(size=(size, 2)) for size in shape))
    return task_of(_grid(_names(shape), values + 0.1 * rng.normal(size=shape)))


def smooth_peak(seed):
    """Each of 6 catalysts has its own height, and its own best heat and time."""
    rng = np.random.default_rng(seed)
    steps = np.linspace(0, 1, 15)
    centres = rng.uniform(0.2, 0.8, (2, 1, 1, 1)) + rng.normal(0, 0.1, (2, 6, 1, 1))
    distances = (steps[:, None] - centres[0]) ** 2 + (steps - centres[1]) ** 2
    values = rng.uniform(30, 100, (6, 1, 1)) * np.exp(-distances / 0.1) + rng.normal(0, 2, (6, 15, 15))
    return task_of(_grid([*_names([6]), 20 + 140 * steps, 0.5 + 7 * steps], values))


def telling_descriptors(seed):
    """Two of eight descriptors give the effect of each of 60 ligands."""
    rng = np.random.default_rng(seed)
    shape = (60, 6, 5)
    descriptors = rng.normal(size=(60, 8))
    ligands = 1.5 * descriptors[:, 0] - 0.7 * descriptors[:, 1] ** 2
    values = ligands[:, None, None] + rng.normal(0, 0.7, (6, 1)) + rng.normal(0, 0.7, 5)
    features = {"factor 0": pd.DataFrame(descriptors, _names(shape)[0])}
    return task_of(_grid(_names(shape), values + rng.normal(0, 0.3, shape)), features)


def replay(seed, make_task, method):
    """The experiments up to the end of the batch that first reaches the top 1%, and the seconds a batch."""
    task = make_task(seed)
    top = np.quantile(task.results[task.open], 0.99)
    chooser = method(task, seed)
    if len(task.known):
        chooser.tell(task.known, task.results[task.known])
    seconds = []
    for done in range(BATCH, CAP + 1, BATCH):  # noqa: B007
        start = time.process_time()
        lines = chooser.ask(BATCH)
        chooser.tell(lines, task.results[lines])
        seconds.append(time.process_time() - start)
        if task.results[lines].max() >= top:
            break
    return done, seconds[2:]  # the first two batches may need no model


def compare(tasks, methods, seeds=SEEDS):
    for make_task, method in product(tasks, methods):
        count = max(seeds // {BayBE: 20, Optuna: 4}.get(method, 1), 2)
        needed, seconds = zip(*over(replay, range(FRESH, FRESH + count), make_task, method), strict=True)
        error = np.std(needed, ddof=1) / count**0.5
        each = np.median([time for times in seconds for time in times] or [np.nan])
        print(
            f"{make_task.__name__:<24}{method.__name__:<16} mean {np.mean(needed):5.1f} ± {error:3.1f}  "
            f"median {np.median(needed):5.1f}  {each:6.3f} s a batch  {count} seeds",
            flush=True,
        )


def reactions():
    """The two reaction tables."""
    compare([amination, arylation], [Ours, GaussianProcess, Random])


def packages():
    """Optuna and BayBE on those tables."""
    compare([amination, arylation], [Optuna, BayBE])


def descriptors():
    """Descriptors that are real, noise and telling; and a new aryl halide."""
    compare([described, noise_for_descriptors, telling_descriptors], [Ours, GaussianProcess], SEEDS // 2)
    compare([new_halide, new_halide_undescribed], [Ours, GaussianProcess], 3 * SEEDS // 20)


def others():
    """Tables of other kinds."""
    tasks = [yields_as_matrix, accuracies, latencies, positive_rank_3, signed_rank_2, smooth_peak]
    compare(tasks, [Ours, GaussianProcess], SEEDS // 2)


def _calibration(seed, make_task, size):
    task = make_task(seed)
    order = np.random.default_rng(seed).permutation(task.open)
    campaign = Campaign(task.combinations)
    campaign.tell(task.combinations.iloc[order[:size]], task.results[order[:size]])
    guess = campaign.predict(task.combinations.iloc[order[-500:]])
    truth = task.results[order[-500:]]
    inside = (guess["low"] <= truth) & (truth <= guess["high"])
    return inside.mean(), np.sqrt(np.mean((guess["estimate"] - truth) ** 2)) / truth.std()


def intervals():
    """How often the 95% interval of an untried combination holds its result, after random experiments."""
    for make_task, size in product([amination, arylation], [10, 40, 160, 640]):
        covered, error = np.mean(over(_calibration, range(FRESH, FRESH + 10), make_task, size), axis=0)
        print(f"{make_task.__name__:<12}{size:>4} results  covers {covered:.1%}  relative RMSE {error:.2f}")


def speed():
    """A batch from 10⁸ combinations, and the command in a new process."""
    rng = np.random.default_rng(FRESH)
    effects = rng.normal(size=(8, 10))
    for size in (0, 50, 500, 3000, 10_000):
        campaign = Campaign({f"factor {at}": list("abcdefghij") for at in range(8)}, seed=FRESH)
        codes = rng.integers(10, size=(size, 8))
        told = pd.DataFrame(np.array(list("abcdefghij"))[codes], columns=campaign.space.names)
        campaign.tell(told, effects[np.arange(8), codes].sum(axis=1) + rng.normal(0, 0.3, size))
        start = time.process_time()
        campaign.ask(BATCH)
        report(f"8 factors of 10 levels, {size} results: seconds", time.process_time() - start)
    report("peak memory, GB", peak_memory())
    with tempfile.TemporaryDirectory() as folder:
        read("amination.csv.gz").sample(40, random_state=FRESH).to_csv(f"{folder}/few.csv", index=False)
        for file in (f"{folder}/few.csv", data_file("reaction_yields.csv")):
            command = [
                sys.executable,
                "-c",
                "from lowrank_agents.cli.app import main; main()",
                "suggest",
                file,
            ]
            empty_cache = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            for run in ("first", "second"):
                start = sum(os.times()[2:4])
                subprocess.run(command, check=True, capture_output=True, env=empty_cache)
                report(f"suggest {os.path.basename(file)}, {run} run: seconds", sum(os.times()[2:4]) - start)  # noqa: PTH119


if __name__ == "__main__":
    main(reactions, packages, descriptors, others, intervals, speed)
