"""The learners that choose their own steps: behind ``LowRankRL`` and ``OptimisticExplorer``.

They explore in rounds of their own, with a plan that ignores the rewards, as E³ does (Kearns and Singh 2002,
"Near-Optimal Reinforcement Learning in Polynomial Time"). That needs no scale for a bonus, so a small cost of
moving cannot switch exploration off. The schedule is our own.
"""

import math
from functools import partial
from typing import Any, ClassVar

import numpy as np

from lowrank_envs.support.checks import Bools, Floats
from lowrank_envs.support.spaces import Spaces

from ...agent.collect import Rollout
from ...planning.problem import checked_gamma
from ..learner import Summary
from .clusters import ClusterModel
from .constants import SIGNIFICANT, SUBSAMPLE
from .deterministic_model import DeterministicModel
from .functions import batched_reward
from .learner import REFIT_GROWTH, SHORTEST_ROUND, VectorLearner
from .model import FiniteModel
from .noisy_model import NoisyModel
from .plan import LONG_GAMMA, SEEKING_GAMMA, Aim, VectorPlan, in_batches
from .planner import make_plan
from .spectral_model import SpectralModel

_ROUND_SHARE = 1 / 20  # of the steps so far: what was novel soon stops being so
_CLUSTER_SHARE = 1 / 100  # the same on clusters: each new state needs a new plan, which is cheap
_SEEKING_STEPS = 1000  # all of the first so many steps explore, and a share of √(this / t) later
_DITHERING_SHARE = 0.75  # of later exploring rounds under noise, which is learned best near the plan's path
_RANDOM_SHARES = {"seek": 0.1, "dither": 0.5, "earn": 0.0}  # of a round's actions
_LOST_SHARE = 0.1  # of the variance of a given reward, that the landmarks may fail to show
_LARGE_SHORTFALL = 0.5  # of the size of the values


class OnlineVectors(VectorLearner):
    """Acts in rounds. One seeks novelty, or follows the best plan, or dithers around it, as ε-greedy does."""

    cached: ClassVar = {
        "round_start": "_round_start",
        "round_end": "_round_end",
        "fitted": "_fitted",
        "round": "_round",
        "returns": "_returns",
    }
    transient = ("_working_model", "_scout", "_behaviour")

    def __init__(self, spaces: Spaces, rank: int | None, gamma: float, seed: int, method: str) -> None:
        super().__init__(spaces, rank, gamma, seed, 0.0, method)
        self._round_start = 0
        self._round_end = SHORTEST_ROUND
        self._fitted = 0  # the steps that the working model was fitted to
        self._round = "seek"
        self._returns = np.empty((0, 4))  # see `_note_returns`
        self._working_model: FiniteModel | None = None
        self._scout: FiniteModel | None = None
        self._behaviour: VectorPlan | None = None

    def request(self, generative: bool) -> Rollout:
        """The rest of this round, or the next one."""
        self._keep_up()
        return Rollout(partial(self._behave, self._round_actions), self._round_end - len(self._history))

    def _keep_up(self) -> None:
        now = len(self._history)
        if now < self._round_end:
            return
        if self._round == "earn" and self._behaviour is not None:
            self._note_returns(self._behaviour)
        last_start = self._round_start
        self._round_start = now
        self._behaviour = None
        if now >= REFIT_GROWTH * self._fitted:
            self._fitted = now
            self._working_model = self._scout = None
        model = self._working()
        model.extend(self._history.first())
        self._round = self._next_round(model, last_start)
        if isinstance(model, ClusterModel):
            self._round_end = now + math.ceil(max(2 * math.sqrt(now), _CLUSTER_SHARE * now))
        else:
            self._round_end = now + math.ceil(max(SHORTEST_ROUND, _ROUND_SHARE * now))

    def _next_round(self, model: FiniteModel, last_start: int) -> str:
        """Seeking goes on while no policy has earned more than another, or while it finds untried pairs."""
        first = _SEEKING_STEPS
        finding = False
        if isinstance(model, ClusterModel):
            first = model.visits.size
            finding = self._round == "seek" and model.last_discovery >= last_start
        share = math.sqrt(first / self._round_start)
        if share > 1 or finding or self._history.first().are_indifferent():
            return "seek"
        if self._rng.random() > share:
            return "earn"
        noisy = isinstance(model, NoisyModel | SpectralModel)
        return "dither" if noisy and self._rng.random() < _DITHERING_SHARE else "seek"

    def _working(self) -> FiniteModel:
        if self._working_model is None:
            self._working_model = self._fit(self._history.first(self._fitted), self._fitted, growth=2)
            self._working_model.extend(self._history.first(self._round_start))
        return self._working_model

    def _scouting(self) -> FiniteModel:
        """The model that novelty is sought in. Under noise, the mean step leads further from the data."""
        if not isinstance(self._working(), NoisyModel):
            return self._working()
        if self._scout is None:
            rng = np.random.default_rng([self.seed, self._fitted])
            self._scout = DeterministicModel(self._history.first(self._fitted), self.spaces, self.rank, rng)
        self._scout.extend(self._history.first(self._round_start))
        return self._scout

    def _round_actions(self, observations: Floats, allowed: Bools | None, rng: Any) -> Any:
        if not self._fitted:
            return self._at_random(observations, allowed, rng)
        if self._behaviour is None and self._round == "seek":
            self._behaviour = make_plan(self._scouting(), Aim(SEEKING_GAMMA, seeks=True))
        elif self._behaviour is None:
            self._behaviour = make_plan(self._working(), Aim(min(self.gamma, LONG_GAMMA)))
        actions = self._behaviour.choose(observations, allowed, rng)
        if rng is not None and not isinstance(self._working_model, ClusterModel):
            random = rng.random(len(actions)) < _RANDOM_SHARES[self._round]
            if random.any():
                actions[random] = self._at_random(observations, allowed, rng)[random]
        return actions

    def _note_returns(self, plan: VectorPlan) -> None:
        """Add a row for this round's piece of each episode.

        It has the time, the value stated at its start, by how much its return beat that, and the share of the
        discounted future that it covers. The plan's own value stands for what follows a cut.
        """
        now = len(self._history)
        steps = self._history.first(now).select(slice(self._round_start, None))
        gamma = min(self.gamma, LONG_GAMMA)
        values = plan.values_at(steps.states)
        surprises = steps.rewards + gamma * ~steps.terminated * plan.values_at(steps.next_states) - values
        episodes = steps.episodes()
        rows: list[Any] = [self._returns[self._returns[:, 0] > now / 2]]
        for piece in np.split(episodes.argsort(kind="stable"), np.bincount(episodes).cumsum()[:-1]):
            covered = 1 - gamma ** len(piece) * (not steps.terminated[piece[-1]])
            rows.append([now, values[piece[0]], surprises[piece] @ gamma ** np.arange(len(piece)), covered])
        self._returns = np.vstack(rows)

    def _with_returns(self, summary: Summary) -> Summary:
        _, stated, gains, shares = self._returns.T
        if len(stated) < 3:
            return summary
        gain = gains.sum() / shares.sum()
        error = np.linalg.norm(gains - gain * shares) / shares.sum()
        return summary._replace(stated=stated.mean(), realised=stated.mean() + gain, realised_error=error)

    def summary(self) -> Summary:
        """The same, with the returns of the plans that were followed in the latter half of the steps."""
        return self._with_returns(super().summary())

    def shortfall(self) -> Summary | None:
        """Those returns, if the realised one is clearly and far below the stated one."""
        returns = self._with_returns(Summary("", 0))
        if math.isnan(returns.stated):
            return None
        size = max(np.abs(self._returns[:, 1]).mean(), abs(returns.realised))
        size += np.abs(self._history.columns["rewards"]).mean()
        least = max(SIGNIFICANT * returns.realised_error, _LARGE_SHORTFALL * size)
        return returns if returns.stated - returns.realised > least else None


class ExploringVectors(OnlineVectors):
    """Seeks novelty in every round, and plans for rewards that are given afterwards."""

    def _next_round(self, model: FiniteModel, last_start: int) -> str:
        return "seek"

    def summary(self) -> Summary:
        """The model and its error. With no rewards, it states no return."""
        return super().summary()._replace(stated=math.nan)

    def act(self, observations: Floats, rng: np.random.Generator | None, allowed: Bools | None = None) -> Any:
        """The exploring action for one flat observation, or for each in a batch."""
        self._keep_up()
        return in_batches(self._round_actions, observations, allowed, rng)

    def solve_for(self, rewards: Any, gamma: float | None, horizon: int | None) -> VectorPlan:
        """The best plan for a function of observation and action. The rest is as in ``solve``.

        A model that was fitted with no rewards may have dropped what this one depends on, such as a price
        that is drawn anew at each step. Then the steps are given these rewards, and fitted again.
        """
        model = self.model
        reward = batched_reward(rewards, self.spaces, model)
        aim = self._aim(horizon)._replace(gamma=checked_gamma(gamma, horizon), reward=reward)
        latest = self._history.first().select(slice(-SUBSAMPLE, None))
        paid = reward(latest.states, latest.actions)
        blurred = reward(model.place(latest.states).mix(model.landmarks), latest.actions)
        if np.mean((paid - blurred) ** 2) > _LOST_SHARE * paid.var():
            steps = self.transitions()
            learner = self.blank()
            learner.absorb(steps._replace(rewards=reward(steps.states, steps.actions)))
            model = learner.model
            if isinstance(model, SpectralModel):  # its learned rewards are means over whole cells
                aim = aim._replace(reward=None)
        return make_plan(model, aim)
