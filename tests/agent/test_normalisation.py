"""Gymnasium's normalising wrappers change nothing that an agent learns or does."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from lowrank_agents import MDPAgent, Rollout
from lowrank_envs.support.spaces import Spaces


class Recorder(MDPAgent):
    """Always pushes right, and keeps what it is shown. Asked, it pushes where the pole leans."""

    takes_vectors = True

    def __init__(self, env=None, *, seed=None, **spaces):
        super().__init__(env, None, None, seed, Spaces.of(cart_pole()))
        self.seen = []

    def _request(self):
        return Rollout(lambda states: np.ones(len(states), int), 100)

    def _absorb(self, samples):
        self.seen.append(np.column_stack([samples.states, samples.rewards, samples.next_states]))

    def _act(self, observation, deterministic):
        return (observation[..., 2] > 0).astype(int)


def cart_pole():
    return gym.make("CartPole-v1")


def normalised():
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(cart_pole()))


def lanes(make, mode="NextStep"):
    return gym.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)


def sb3_lanes(make):
    return pytest.importorskip("stable_baselines3.common.vec_env").DummyVecEnv([make] * 3)


def around_lanes():
    return wrappers.vector.NormalizeReward(wrappers.vector.NormalizeObservation(lanes(cart_pole)))


@pytest.mark.parametrize(
    ("plain", "wrapped"),
    [
        (cart_pole, normalised),
        (lambda: lanes(cart_pole), around_lanes),
        (lambda: lanes(cart_pole), lambda: lanes(normalised)),
        (lambda: lanes(cart_pole, "SameStep"), lambda: lanes(normalised, "SameStep")),
        (lambda: lanes(cart_pole, "Disabled"), lambda: lanes(normalised, "Disabled")),
        (lambda: sb3_lanes(cart_pole), lambda: sb3_lanes(normalised)),
    ],
)
def test_an_agent_learns_from_the_raw_steps(plain, wrapped):
    expected, seen = (np.vstack(Recorder(make(), seed=0).learn(300).seen) for make in (plain, wrapped))
    assert (seen[:, 4] == 1).all()
    np.testing.assert_allclose(seen, expected, atol=1e-5)


def test_predict_takes_normalised_observations_and_so_does_a_loaded_agent(tmp_path):
    env = wrappers.NormalizeObservation(cart_pole())
    agent = Recorder(env, seed=0).learn(300)
    env.update_running_mean = False
    raw = np.random.default_rng(0).normal(0, 0.05, (100, 4))
    shown = env.observation(raw)
    assert ((shown[:, 2] > 0) != (raw[:, 2] > 0)).any()
    agent.save(tmp_path / "agent.zip")
    for same in (agent, Recorder.load(tmp_path / "agent.zip")):
        assert (same.predict(shown)[0] == (raw[:, 2] > 0)).all()


def test_each_lane_is_read_by_its_own_statistics():
    envs = lanes(normalised)
    agent = Recorder(envs, seed=0).learn(300)
    envs.set_attr("update_running_mean", False)
    for lean in (-1e-4, 1e-4):
        shown = np.stack([lane.env.observation(np.array([0, 0, lean, 0])) for lane in envs.envs])
        assert (agent.predict(shown)[0] == (lean > 0)).all()
    assert agent.predict(shown[0])[0].shape == ()


def test_frames_stacked_after_the_normalisation_are_refused():
    with pytest.raises(ValueError, match="NormalizeObservation outermost"):
        Recorder(wrappers.FrameStackObservation(normalised(), 2))
