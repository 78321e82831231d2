"""What the learners on vector observations share: the steps, the model of them, and its readings."""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box
from scipy import sparse

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks, layout
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.spaces import Spaces

from ...agent.collect import Rollout
from ..learner import Summary
from .choices import Choices
from .functions import batched_policy
from .history import History, LoggedSteps
from .model import FiniteModel
from .plan import Aim, VectorPlan, in_batches
from .planner import make_plan, policy_values
from .selection import LEAST_STEPS, backup_errors, choose_kind, split
from .spectral_model import SpectralModel

SHORTEST_ROUND = 100  # in steps
REFIT_GROWTH = 1.25  # of the steps between fits, so that all fits together cost five times the last
_STALE = 1.02  # an answer is refitted once the steps have grown so much, or a live loop would do nothing else
_LARGEST_OBSERVATION = 256  # in numbers
_MOST_RANK = 20_000


class VectorLearner:
    """Keeps every step, and fits a model when one is next wanted. By itself, it asks for random actions.

    A model is a function of the first so many steps and of a seed, so a saved learner holds no model. The
    settings are its agent's.
    """

    saved: ClassVar = {"history": "_history", "generator": "_rng", "seed": "seed"}
    cached: ClassVar[dict[str, str]] = {"answered": "_answered"}
    transient: ClassVar[tuple[str, ...]] = ("_size", "_choices", "_kinds", "_model", "_plan")

    def __init__(
        self, spaces: Spaces, rank: int | None, gamma: float, seed: int, pessimism: float, method: str
    ) -> None:
        self._size = _checked_size(spaces.observation_space)
        self.spaces = spaces
        self.rank = None if rank is None else checks.whole(rank, "rank", 1, _MOST_RANK)
        self.gamma = gamma
        self.seed = seed
        self.pessimism = pessimism
        self.method = method
        self._kinds: dict[int, Any] = {}  # by the number of steps that chose them
        self._choices = Choices(spaces)
        self._rng = np.random.default_rng(seed)
        self._history = History(len(self._choices))
        self._answered = 0  # the steps that the answers come from
        self._model: FiniteModel | None = None
        self._plan: VectorPlan | None = None

    def request(self, generative: bool) -> Rollout:
        """The steps wanted next."""
        return Rollout(partial(self._behave, self._at_random), SHORTEST_ROUND)

    def _behave(self, choose: Any, observations: Any, allowed: Bools | None = None) -> Any:
        """A request's policy: it takes one flat observation or a batch."""
        vectors = checks.finite(observations, "observations")
        if vectors.shape[-1:] != (self._size,):
            raise ValueError(f"observations must have {self._size} numbers each, not shape {vectors.shape}")
        return in_batches(choose, vectors, allowed, self._rng)

    def _at_random(self, observations: Floats, allowed: Bools | None, rng: Any) -> Any:
        return self._choices.draw(rng or np.random.default_rng(self.seed), len(observations), allowed)

    def absorb(self, samples: Transitions, weights: Floats | None = None) -> None:
        """Keep checked steps."""
        if weights is not None:
            raise ValueError("weights count repeats of a step, which only tables have: leave them out")
        self._history.add(samples)
        if len(self._history) > _STALE * self._answered:
            self._answered = 0
            self._model = self._plan = None

    def _fit(self, steps: LoggedSteps, count: int, growth: float = REFIT_GROWTH) -> FiniteModel:
        """A model of the kind that suits the first ``count`` steps, chosen as they grow by ``growth``."""
        rng = np.random.default_rng([self.seed, len(steps.rewards)])
        if self.method == "spectral":
            return SpectralModel(steps, self.spaces, None, rng, self.rank)
        growths = math.floor(math.log(count / SHORTEST_ROUND, growth))
        count = min(count, round(SHORTEST_ROUND * growth**growths))
        if count not in self._kinds:
            first = self._history.first(count)
            self._kinds[count] = choose_kind(first, self.spaces, self.rank, self.gamma, self.seed)
        return self._kinds[count](steps, self.spaces, self.rank, rng)

    @property
    def model(self) -> FiniteModel:
        """The model that answers come from."""
        if not len(self._history):
            raise ValueError("the agent has no samples to plan from: call learn or tell first")
        if self._model is None:
            self._answered = self._answered or len(self._history)
            self._model = self._fit(self._history.first(self._answered), self._answered)
        return self._model

    @property
    def visits(self) -> Ints:
        """(K, A), the steps taken nearest to each landmark."""
        return self.model.visits.astype(np.int64)

    @property
    def allowed(self) -> Bools:
        """(K, A), the actions that plans may take at each landmark."""
        return self.model.allowed.copy()

    @property
    def estimates(self) -> tuple[sparse.csr_array, ...]:
        """For each action, the (K, K) distribution of the next landmark."""
        return tuple(self.model.mdp.by_action(len(self.model.choices))[0])

    @property
    def rewards(self) -> Floats:
        """(K, A), the mean rewards."""
        return self.model.mdp.rewards.reshape(self.model.visits.shape).copy()

    @property
    def continuing(self) -> Floats:
        """(K, A), the chance that the episode goes on."""
        return self.model.mdp.continuing.reshape(self.model.visits.shape).clip(0, 1)

    @property
    def policy(self) -> Ints:
        """(K,), the best of the model's actions at each landmark."""
        return self.plan().policy

    def plan(self, *, horizon: int | None = None) -> VectorPlan:
        """The best plan for the learned rewards."""
        if horizon is not None:
            return make_plan(self.model, self._aim(horizon))
        if self._plan is None:
            self._plan = make_plan(self.model, self._aim(None))
        return self._plan

    def _aim(self, horizon: int | None) -> Aim:
        steps = None if horizon is None else checks.whole(horizon, "horizon", 1)
        return Aim(self.gamma, steps, pessimism=self.pessimism)

    def act(self, observations: Floats, rng: np.random.Generator | None, allowed: Bools | None = None) -> Any:
        """The best action found for one flat observation, or for each in a batch."""
        if len(self._history):
            return in_batches(self.plan().choose, observations, allowed)
        return in_batches(self._first_allowed, observations, allowed)

    def _first_allowed(self, observations: Floats, allowed: Bools | None) -> Any:
        return self._choices.actions[[0] * len(observations) if allowed is None else allowed.argmax(axis=1)]

    def summary(self) -> Summary:
        """The model that answers come from, and how well it predicts."""
        summary = Summary(self.model.description, self.model.rank)
        steps = self._history.first(self._answered)
        if self._answered < LEAST_STEPS:
            return summary
        training, held = split(steps, self.seed)
        error = backup_errors([self._fit(training, self._answered)], held, self.gamma).mean()
        starts = steps.select(np.unique(steps.episodes(), return_index=True)[1]).states
        return summary._replace(held_out_error=error, stated=self.plan().values_at(starts).mean())

    def transitions(self) -> Transitions:
        """Every step, in order, with its observations in their own units."""
        steps = self._history.first()
        flags = steps.terminated, steps.truncated, steps.allowed
        return Transitions(steps.actions, steps.rewards, steps.states, steps.next_states, *flags)

    def episodes(self) -> Ints:
        """The episode of each step, counted from zero in the order of their starts."""
        return self._history.first().episodes()

    def blank(self) -> "VectorLearner":
        """A learner with the same settings and no steps."""
        return VectorLearner(self.spaces, self.rank, self.gamma, self.seed, self.pessimism, self.method)

    def evaluate(self, policy: Any, *, horizon: int | None = None) -> Floats:
        """(K,), the value of a policy at each landmark."""
        batched = batched_policy(policy, self.spaces, self.model.landmarks)
        return policy_values(self.model, batched, self._aim(horizon))


def _checked_size(space: Any) -> int:
    """The numbers in an observation."""
    if not layout.is_numeric(space):
        raise ValueError(
            f"observations must be a fixed number of numbers, but are {space}: "
            "turn them into a vector with gymnasium.wrappers.TransformObservation"
        )
    leaves = layout.leaves(space)
    size = sum(int(np.prod(leaf.shape)) for leaf in leaves)
    boxes = [leaf for leaf in leaves if isinstance(leaf, Box)]
    is_image = any(len(box.shape) >= 3 or (len(box.shape) == 2 and box.dtype == np.uint8) for box in boxes)
    if is_image or size > _LARGEST_OBSERVATION:
        raise ValueError(
            f"observations may be vectors of up to {_LARGEST_OBSERVATION} numbers, but these are "
            f"{'images' if is_image else 'vectors'} of {size:,}: use Stable-Baselines3 (PPO or DQN, with "
            "CnnPolicy for images), or pass a few features of them by gymnasium.wrappers.TransformObservation"
        )
    return size
