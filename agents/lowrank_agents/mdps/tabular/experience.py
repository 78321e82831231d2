"""All that a tabular agent keeps of its samples: sparse counts, and sums for each state and action."""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Bools, Floats, Ints

from ...transitions.counts import TransitionCounts
from .pooling import CellSums


class Masks:
    """The (S, A) actions that a mask has ever ``allowed``. A state that has shown no mask allows all."""

    saved: ClassVar = {"allowed": "allowed", "shown": "_shown"}

    def __init__(self, n_states: int, n_actions: int) -> None:
        self.allowed = np.ones((n_states, n_actions), bool)
        self._shown = np.zeros(n_states, bool)

    def add(self, samples: Transitions) -> None:
        """Note the masks of these samples, if they have any."""
        # Where an episode ends, no mask is asked for, and the record then allows everything.
        ahead = samples.next_allowed & ~samples.next_allowed.all(axis=-1, keepdims=True)
        for states, masks in (samples.states, samples.allowed), (samples.next_states, ahead):
            if masks.size:
                places, actions = np.nonzero(masks)
                states = states[places]
                self.allowed[states[~self._shown[states]]] = False
                self.allowed[states, actions] = True
                self._shown[states] = True


class Outcomes(NamedTuple):
    """An item for each distinct step seen. All steps of a pair that terminate are one, which stays in place.

    The variance of the rewards about their outcome's mean is pooled over the outcomes of a pair.
    """

    states: Ints
    actions: Ints
    next_states: Ints
    terminated: Bools
    counts: Floats
    reward_means: Floats
    reward_variances: Floats


class Experience:
    """The sufficient statistics of the samples. ``transitions`` counts the steps that did not terminate.

    Attributes:
        visits, endings: (S, A), the samples of each pair, and those of them that terminated.
        arrivals: (S,), the entries into each state after which the episode went on.
        ended_in: (S,), whether an episode has terminated on entering the state.
        origin: the first reward. Rewards are summed about it, to keep their precision.
        sums, squares: (S, A), of the rewards less ``origin``, and of their squares.
        reward_bounds: (2, 2), the least and the most paid by a step that went on, and by one that terminated.
    """

    saved: ClassVar = {
        "transitions": "transitions",
        "masks": "masks",
        "visits": "visits",
        "endings": "endings",
        "arrivals": "arrivals",
        "ended_in": "ended_in",
        "origin": "origin",
        "sums": "sums",
        "squares": "squares",
        "reward_bounds": "reward_bounds",
        "references": "_references",
        "excess": "_excess",
    }

    def __init__(self, n_states: int, n_actions: int) -> None:
        self.transitions = TransitionCounts(n_states, n_actions)
        self.masks = Masks(n_states, n_actions)
        self.visits = np.zeros((n_states, n_actions))
        self.endings = np.zeros((n_states, n_actions))
        self.arrivals = np.zeros(n_states)
        self.ended_in = np.zeros(n_states, bool)
        self.origin: float | None = None
        self.sums = np.zeros((n_states, n_actions))
        self.squares = np.zeros((n_states, n_actions))
        self.reward_bounds = np.array([[np.inf, -np.inf], [np.inf, -np.inf]])
        # Each transition's rewards are summed about one reward of its pair, itself less ``origin``.
        # So where a pair always pays the same, these sums take no memory.
        self._references = np.zeros((n_states, n_actions))
        self._excess = TransitionCounts(n_states, n_actions)

    def add(self, samples: Transitions, weights: Floats | None = None) -> None:
        """Count checked samples, at least one; each ``weights`` times, or once."""
        actions, paid, states, reached, ended, cut = samples[:6]
        if self.origin is None:
            self.origin = float(paid[0])
        times = np.ones(len(actions)) if weights is None else weights
        pairs = states * self.visits.shape[1] + actions
        rewards = paid - self.origin
        new = np.flatnonzero(self.visits.take(pairs) == 0)[::-1]  # the last write, the first sample's, stands
        self._references.put(pairs[new], rewards[new])
        excess = times * ~ended * (rewards - self._references.take(pairs))
        if len(at := np.flatnonzero(excess)):
            self._excess.add(states[at], actions[at], reached[at], excess[at])
        at = np.flatnonzero(~ended)
        self.transitions.add(states[at], actions[at], reached[at], None if weights is None else weights[at])

        np.add.at(self.visits.reshape(-1), pairs, times)
        np.add.at(self.endings.reshape(-1), pairs[ended], times[ended])
        np.add.at(self.sums.reshape(-1), pairs, times * rewards)
        np.add.at(self.squares.reshape(-1), pairs, times * rewards**2)
        np.add.at(self.arrivals, reached, times * ~(ended | cut))
        self.ended_in[reached[ended & (times > 0)]] = True
        self.masks.add(samples)
        for bounds, kind in zip(self.reward_bounds, (~ended, ended), strict=True):
            counted = paid[kind & (times > 0)]
            bounds[:] = counted.min(initial=bounds[0]), counted.max(initial=bounds[1])

    def outcomes(self) -> Outcomes:
        """The distinct steps, with their numbers and their rewards."""
        n_states = len(self.visits)
        moves = self.transitions.matrix().tocoo()
        actions, states = np.divmod(moves.row.astype(np.int64), n_states)
        sums = self._references[states, actions] * moves.data
        if moves.nnz:
            sums += self._excess.matrix()[moves.row, moves.col]
        last = self.endings > 0
        ending_sums = self.sums.copy()
        np.subtract.at(ending_sums, (states, actions), sums)

        ends = np.nonzero(last)
        pairs = np.append(states, ends[0]), np.append(actions, ends[1])
        counts = np.append(moves.data, self.endings[last])
        means = np.append(sums, ending_sums[last]) / counts
        scatter = self.squares.copy()
        np.subtract.at(scatter, pairs, counts * means**2)
        return Outcomes(
            *pairs,
            next_states=np.append(moves.col, ends[0]),
            terminated=np.arange(len(counts)) >= moves.nnz,
            counts=counts,
            reward_means=means + (self.origin or 0.0),
            reward_variances=np.maximum(scatter[pairs], 0) / self.visits[pairs],
        )

    @property
    def sample_counts(self) -> Ints | Floats:
        """A copy of ``visits``, as whole numbers unless fractional weights were given."""
        whole = self.visits.astype(np.int64)
        return whole if np.array_equal(whole, self.visits) else self.visits.copy()

    @property
    def terminal(self) -> Bools:
        """The states in which episodes have ended, and from which nothing was ever done."""
        return self.ended_in & ~self.left

    @property
    def left(self) -> Bools:
        """The states in which an action was taken."""
        return np.asarray(self.visits.any(axis=1))

    @property
    def unseen(self) -> Bools:
        """The states that have been neither entered nor left."""
        return (self.entries() == 0) & ~self.left & ~self.ended_in

    def tries(self) -> Floats:
        """The visits. A state that is entered only as time runs out has none, so its later entries count."""
        missed = ~self.left * np.maximum(self.entries() - 1, 0)
        return self.visits + missed[:, None]

    def reward_moments(self, on_ending: Floats | float = 0.0) -> CellSums:
        """Of each pair's rewards less ``origin``, with ``on_ending``, (S, 1), added where it ended."""
        squares = self.squares
        if np.any(on_ending) and self.endings.any():
            going = self._references * (self.visits - self.endings) + self._excess.visits
            squares = squares + on_ending * (2 * (self.sums - going) + on_ending * self.endings)
        return CellSums(self.visits, self.sums + on_ending * self.endings, squares)

    def next_value_moments(self, counts: csr_array, values: Floats) -> CellSums:
        """Of V(s′) over each pair's steps that went on. ``counts`` is ``transitions.matrix()``."""
        sums, squares = ((counts @ power).reshape(-1, len(values)).T for power in (values, values**2))
        return CellSums(np.maximum(self.visits - self.endings, 0), sums, squares)

    def entries(self) -> Floats:
        """(S,), the steps into each state that did not terminate."""
        return self.transitions.matrix().sum(axis=0)

    def starts(self) -> Floats:
        """How many episodes began in each state: such states are left more often than they are entered."""
        return np.maximum(self.visits.sum(axis=1) - self.arrivals, 0)
