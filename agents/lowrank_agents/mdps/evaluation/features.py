"""The features in which a policy's values are fitted on vectors: linear terms, and those of a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Bools, Floats

Policy = Callable[[Floats], Any]
"""From (n, d) observations to their actions, as the agent numbers them."""

RIDGE = 0.01  # about what the marginal likelihood picks; fixed, so that weights do not depend on rewards
SAMPLE = 2000  # random draws that stand for all: of points, or of a policy's first action
_CENTRES = 175  # of each kernel
_LENGTH = 2.0  # of a kernel, in deviations of the points from their mean
_BLOCKS = 100  # runs of steps that are taken to be independent


def features(steps: Transitions, starts: Floats, policy: Policy, n_actions: int) -> tuple[Floats, Floats]:
    """The features, and the afterstates, which are the next observations that they predict.

    Both have rows for the n logged steps, then for the policy's n next steps, then for its first ones.
    """
    count = len(steps.rewards)
    logged = slice(count)
    ahead = slice(count, 2 * count)
    observations = np.vstack([steps.states, steps.next_states, starts])
    actions = np.concatenate([steps.actions, policy(observations[count:])])
    places = _standardised(observations, count)
    codes = _standardised(actions.reshape(len(actions), -1).astype(float), count)
    effects = np.column_stack([steps.rewards, steps.terminated, codes[logged], codes[ahead]])
    relevant = places[:, _relevant(places[logged], places[ahead], effects)]
    linear = [np.ones(len(places)), places, codes]
    if n_actions:
        # In many dimensions, the kernel cannot tell the policy's steps from others, but this weak term can.
        linear += [np.eye(n_actions)[actions], (actions == policy(observations)) / np.sqrt(count)]
        codes = np.hstack([codes, np.eye(n_actions)[actions]])
    # What is predictable counts twice, or noise in many directions would drown it. So does the action.
    predictable = places @ _regression(places[logged], relevant[ahead])
    pairs = np.hstack([_unit(relevant, count), _unit(predictable, count), np.sqrt(2) * codes])
    inputs = np.column_stack([*linear, nystrom(pairs, count)])
    return inputs, inputs @ _regression(inputs[logged], relevant[ahead])


def _regression(inputs: Floats, targets: Floats) -> Any:
    return np.linalg.solve(inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1]), inputs.T @ targets)


def _unit(points: Floats, count: int) -> Floats:
    """Scaled so that the first ``count`` have a total variance of one."""
    return points / (np.sqrt(points[:count].var(axis=0).sum()) or 1.0)


def _relevant(before: Floats, after: Floats, effects: Floats) -> Bools:
    """(d,), the coordinates that a chain of correlations links to the (n, q) effects; all, if none is linked.

    This is independence screening (Fan and Lv 2008, doi:10.1111/j.1467-9868.2008.00674.x) of each coordinate,
    its change, and their sizes. Standard errors come from blocks of steps, and Bonferroni's level is 1%.
    """
    columns = _standardised(np.hstack([effects, before, after - before]), len(before))
    terms = np.hstack([columns, np.abs(columns)])
    terms -= terms.mean(axis=0)
    variances = sum((block.T @ block) ** 2 for block in np.array_split(terms, _BLOCKS))
    correlated = (terms.T @ terms) ** 2 > 2 * np.log(terms.shape[1] ** 2 / 0.01) * variances
    nodes = np.eye(1 + before.shape[1])  # one for all the effects, then one for each coordinate
    owners = np.vstack([nodes[[0] * effects.shape[1]], nodes[1:], nodes[1:]] * 2)
    groups = connected_components(owners.T @ correlated @ owners)[1]
    linked = groups[1:] == groups[0]
    return linked | ~linked.any()


def nystrom(points: Floats, count: int) -> Floats:
    """Nyström features of a Matérn 3/2 kernel. Its centres are spread out as in k-means++."""
    points = _unit(points, count) / _LENGTH
    rng = np.random.default_rng(0)
    candidates = points[rng.permutation(2 * count)[:SAMPLE]]
    centres = [candidates[0]]
    gaps = np.linalg.norm(candidates - centres[0], axis=1)
    while len(centres) < _CENTRES and gaps.any():
        centres.append(candidates[gaps.cumsum().searchsorted(rng.random() * gaps.sum())])
        gaps = np.minimum(gaps, np.linalg.norm(candidates - centres[-1], axis=1))

    def kernel(rows: Any) -> Floats:
        distances = cdist(rows, centres)
        return (1 + distances) * np.exp(-distances)

    root = np.linalg.cholesky(kernel(centres) + 1e-9 * np.eye(len(centres)))
    return kernel(points) @ np.linalg.inv(root).T


def _standardised(rows: Floats, count: int) -> Floats:
    """Each column in the units of its first ``count`` rows, but for their outer thousandth.

    A wild reading is brought in to one range beyond the others, so that it cannot steer a linear term.
    """
    low, high = np.quantile(rows[:count], [0.001, 0.999], axis=0, method="nearest")
    inner = rows[:count].clip(low, high)
    span = np.where(high > low, high - low, np.ptp(rows, axis=0))
    scale = np.where(high > low, inner.std(axis=0), span)
    return (rows.clip(low - span, high + span) - inner.mean(axis=0)) / np.where(scale > 0, scale, 1)
