"""The public face of the agents that learn a model. The work is done by a learner, chosen by the spaces."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks, layout
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.spaces import NotOneHotError, Spaces, one_hot_vectors

from ..agent.collect import Request
from ..agent.session import Session
from ..planning import Plan
from .base import MDPAgent
from .learner import Learner, RewardFreeLearner, RewardLearner

if TYPE_CHECKING:
    from .continuous.learner import VectorLearner
    from .continuous.model import FiniteModel
    from .tabular.model import TableModel

AnyLearner = TypeVar("AnyLearner", bound=Learner)


def given_spaces(n_states: Any, n_actions: Any, observation_space: Any, action_space: Any) -> Spaces | None:
    """The spaces that a constructor was given, if any. A saved agent gives them as plain data."""
    if observation_space is None and action_space is None:
        return None
    given = (
        n_states if observation_space is None else observation_space,
        n_actions if action_space is None else action_space,
    )
    if any(space is None for space in given):
        raise ValueError("give both observation_space (or n_states) and action_space (or n_actions)")
    observations, actions = (layout.build(space) if isinstance(space, list) else space for space in given)
    return Spaces(observations, actions, one_hot=False)


class ModelAgent(MDPAgent, Generic[AnyLearner]):
    """Passes samples to its learner, and shows the model that it has learned.

    On vector observations the model's states are its ``landmarks``, and a ``Box`` of actions is a grid.
    Each subclass describes the arguments; with no environment, ``spaces`` may replace the two numbers.
    """

    saved: ClassVar = {"learner": "_learner"}

    def __init__(
        self,
        env: Any,
        n_states: int | None,
        n_actions: int | None,
        rank: int | None,
        method: str,
        seed: int | None,
        spaces: Spaces | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, seed, spaces)
        self.rank = rank
        self.method = method
        self._learner = self._choose_learner()

    def _choose_learner(self) -> AnyLearner:
        if self.spaces.tabular:
            return self._new_learner()
        if self.method not in ("refined", "spectral") or not self.takes_vectors:
            raise ValueError(
                f"method {self.method!r} needs Discrete or one-hot observations and Discrete actions; "
                "LowRankRL, OptimisticExplorer and OfflineRL take a Box with 'refined' or 'spectral'"
            )
        return self._new_vector_learner(int(self.rng.integers(2**63)))

    @abstractmethod
    def _new_learner(self) -> AnyLearner:
        """A learner for the agent's tables and settings."""

    def _new_vector_learner(self, seed: int) -> AnyLearner:
        """The same for vector observations, in an agent that ``takes_vectors``."""
        raise NotImplementedError

    @property
    def visits(self) -> Ints | Floats:
        """The number of samples of each state and action."""
        return self._learner.visits

    @property
    def allowed(self) -> Bools:
        """For each state and action, whether no mask has ruled it out."""
        return self._learner.allowed

    @property
    def continuing(self) -> Floats:
        """The estimated chance that the episode goes on after each state and action."""
        return self._learner.continuing

    @property
    def estimates(self) -> Sequence[Any]:
        """For each action, the distribution of the next state, given that the episode goes on."""
        return self._learner.estimates

    @property
    def landmarks(self) -> Floats:
        """(K, d), the vector observations that stand for all others: the states of the model."""
        return self._vector_model().landmarks.copy()

    def features(self, observations: Any, actions: ArrayLike | None = None) -> Floats:
        """Read the learned features of vector observations.

        Args:
            observations: one, or a batch.
            actions: one for each, as in ``tell``. With them, the features are those of where they lead.

        Returns:
            (K,) or (n, K) weights of the ``landmarks``, which are not negative and sum to one. With actions,
            they are the φ of the low-rank model P(x′ | x, a) = Σₖ φₖ(x, a)·μₖ(x′).
        """
        model = self._vector_model()
        vectors = self.spaces.vectors(observations)
        batch = vectors.reshape(-1, vectors.shape[-1])
        if actions is not None:
            actions = self._checked_actions(actions)
            checks.same_length(observations=batch, actions=actions)
        size = len(model.landmarks)
        checks.require_memory(8 * len(batch) * size, f"features of {len(batch):,} observations")
        rows = model.place(batch).matrix(size) if actions is None else model.forecast(batch, actions).kernel
        return sparse.csr_array(rows).toarray().reshape(*vectors.shape[:-1], size)

    def summary(self) -> str:
        """Say which model the answers come from, and how well it predicts.

        Returns:
            Lines of text: the samples, the model, its rank and, where the agent has them, its error on
            held-out steps and the return that it states beside the one that its plan has realised.
        """
        heading = f"{type(self).__name__}, from {self.samples_seen:,} samples"
        if not self.samples_seen:
            return heading
        return f"{heading}\n{self._learner.summary()}"

    def _vector_model(self) -> "FiniteModel":
        if self.spaces.tabular:
            raise AttributeError("only vector observations have landmarks and features: read `estimates`")
        return cast("VectorLearner", self._learner).model

    def _request(self) -> Request:
        return self._learner.request(self._collector is not None and self._collector.generative)

    def _absorb(self, samples: Transitions) -> None:
        self._learner.absorb(samples)

    def _act(self, observation: Any, deterministic: bool, mask: Bools | None = None) -> Any:
        read = self.spaces.states if self.spaces.tabular else self.spaces.vectors
        return self._learner.act(read(observation), None if deterministic else self.rng, mask)

    _act_among = _act

    def _run(self, session: Session) -> Self:
        try:
            return super()._run(session)
        except NotOneHotError:
            if not self.takes_vectors:
                raise
        self._change_to_vectors()
        return super()._run(session)  # the session counts what it has taken

    def _change_to_vectors(self) -> None:
        """Go on with vectors, where a ``Box`` was one-hot only at first. Its counted steps are kept."""
        tables = cast("TableModel", self._learner)
        spaces = self.spaces
        self.spaces = Spaces(spaces.observation_space, spaces.action_space, one_hot=False)
        try:
            learner = self._choose_learner()
        finally:
            self.spaces = spaces
        if self.samples_seen:
            outcomes = tables.experience.outcomes()
            rows = self.rng.permutation(np.arange(len(outcomes.counts)).repeat(outcomes.counts.astype(int)))
            states, reached = (
                one_hot_vectors(s[rows], spaces.n_states) for s in (outcomes.states, outcomes.next_states)
            )
            ended = outcomes.terminated[rows]
            steps = outcomes.actions[rows], outcomes.reward_means[rows], states, reached, ended
            learner.absorb(Transitions(*steps, np.zeros_like(ended), tables.allowed[outcomes.states[rows]]))
        spaces.take_as_vectors()
        self._learner = learner

    def _with_spaces(self, plan: Any) -> Any:
        return replace(plan, spaces=self.spaces) if isinstance(plan, Plan) else plan


class Explorer(ModelAgent[RewardFreeLearner]):
    """A reward-free agent: it samples first, and plans for rewards that are revealed afterwards."""

    needs_rewards = False

    def plan(self, rewards: Any, gamma: float | None = None, *, horizon: int | None = None) -> Any:
        """Find the best plan in the estimated MDP.

        Args:
            rewards: (S, A) or (S,). On vector observations, a function of an observation and an action, or of
                a batch of each.
            gamma: the discount; by default 0.99, or 1 with a horizon.
            horizon: plan for this many steps, not for ever.

        Returns:
            A ``Plan``, or on vector observations a ``VectorPlan``. Either has ``predict``.
        """
        return self._with_spaces(self._learner.solve_for(rewards, gamma, horizon))


class Planner(ModelAgent[RewardLearner]):
    """An agent that learns the rewards too."""

    @property
    def rewards(self) -> Floats:
        """The estimated mean reward of each state and action."""
        return self._learner.rewards

    @property
    def policy(self) -> Ints:
        """The action for each state, counted from zero."""
        return self._learner.policy

    def plan(self, *, horizon: int | None = None) -> Any:
        """Find the best plan in the estimated MDP.

        It takes no masked action, and no unknown one in a state where any action is known, by that state's
        own samples or by those of similar states.

        Args:
            horizon: plan for this many steps, not for ever.

        Returns:
            A ``Plan``, or on vector observations a ``VectorPlan``. Either has ``predict``.
        """
        return self._with_spaces(self._learner.plan(horizon=horizon))
