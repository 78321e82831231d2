"""Online reinforcement learning with a low-rank model of the transitions."""

import warnings
from typing import Any, Self

from lowrank_envs.support import checks

from ..agent.session import Session
from .evaluation.agent import ValuedPlanner
from .learner import RewardLearner
from .model import given_spaces
from .tabular.online import OnlineTables


class LowRankRL(ValuedPlanner):
    """Learns rewards, transitions and termination, and explores while it does.

    On tables it follows the plan that is best under an upper confidence bonus, which needs no bound on the
    rewards. On vectors, some rounds explore and the others follow the best plan; ``learn`` warns if that plan
    earns far less than the model states. ``predict`` and ``plan`` do not explore: they give the best policy
    found.

    Args:
        env: gives the spaces, and the samples of ``learn``. Observations may be discrete or vectors of up to
            256 numbers, and actions discrete or a ``Box`` of up to three dimensions.
        n_states: with no environment, the number of states.
        n_actions: with no environment, the number of actions.
        gamma: the discount; 1 needs episodes that end.
        rank: of each action's kernel; by default, chosen from the data. On vectors, the most landmarks,
            unless the method is ``"spectral"``.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).
        seed: of the agent's choices, and of the environment's first reset.
        observation_space: with no environment, in place of ``n_states``.
        action_space: with no environment, in place of ``n_actions``.
    """

    takes_vectors = True
    takes_box_actions = True

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        gamma: float = 0.99,
        rank: int | None = None,
        method: str = "refined",
        seed: int | None = None,
        observation_space: Any = None,
        action_space: Any = None,
    ) -> None:
        self.gamma = checks.number(gamma, "gamma", 0, 1)
        spaces = given_spaces(n_states, n_actions, observation_space, action_space)
        super().__init__(env, n_states, n_actions, rank, method, seed, spaces)

    def _new_learner(self) -> RewardLearner:
        return OnlineTables(self.shape, self.rank, self.method, self.gamma)

    def _new_vector_learner(self, seed: int) -> RewardLearner:
        from .continuous.online import OnlineVectors

        return OnlineVectors(self.spaces, self.rank, self.gamma, seed, self.method)

    def _run(self, session: Session) -> Self:
        super()._run(session)
        if not self.spaces.tabular and (returns := self._learner.shortfall()):
            warnings.warn(
                f"the model stated a return of {returns.stated:.3g} for plans that earned "
                f"{returns.realised:.3g}. Most likely the observation is not the whole state: add what it "
                "lacks, or stack observations with gymnasium.wrappers.FrameStackObservation. Otherwise the "
                "model needs more steps, or the state has too many dimensions. See summary().",
                stacklevel=3,
            )
        return self
