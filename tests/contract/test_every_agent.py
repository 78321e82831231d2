"""The contract of learn, predict, save and load, run over every agent."""

import copy
import re
import zipfile

import gymnasium as gym
import numpy as np
import pytest

import lowrank_agents
from agent_cases import CASES, SAVED

every_case = pytest.mark.parametrize(("agent", "make_env", "settings"), CASES.values(), ids=CASES)


def whole_state(agent, path):
    agent.save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_no_public_agent_is_left_out():
    public = [getattr(lowrank_agents, name) for name in lowrank_agents.__all__]
    concrete = {
        item
        for item in public
        if isinstance(item, type) and issubclass(item, lowrank_agents.Agent) and not item.__abstractmethods__
    }
    assert concrete == {agent for agent, _, _ in CASES.values()}


@every_case
def test_learn_counts_exactly_and_a_seed_fixes_the_run(agent, make_env, settings, tmp_path):
    envs, before = [make_env(), make_env()], np.random.get_state()[1].copy()  # noqa: NPY002
    one, other = (agent(env, seed=3, **settings).learn(0).learn(1).learn(333) for env in envs)
    assert one.num_timesteps == getattr(envs[0].unwrapped, "n_samples", 334) == 334
    assert whole_state(one, tmp_path / "a") == whole_state(other, tmp_path / "b")
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    with pytest.raises(ValueError, match="total_timesteps"):
        one.learn(-1)


@every_case
@pytest.mark.parametrize("steps", [0, 200])
def test_predict_gives_one_action_for_each_environment(agent, make_env, settings, steps):
    env = make_env()
    model, observation = agent(env, seed=0, **settings).learn(steps), env.reset()[0]
    for deterministic in (True, False):
        action, state = model.predict(observation, deterministic=deterministic)
        actions, _ = model.predict(np.array([observation] * 3), None, np.ones(3, bool), deterministic)
        assert (action.shape, len(actions), state) == (env.action_space.shape, 3, None)
        assert all(env.action_space.contains(one) for one in [action, *actions])


@every_case
@pytest.mark.parametrize("steps", [0, 37, 400])
def test_a_loaded_agent_goes_on_exactly(agent, make_env, settings, steps, tmp_path):
    env = make_env()
    env.reset(seed=5)
    original = agent(env, seed=0, **settings).learn(steps)
    original.save(tmp_path / "agent")
    loaded = agent.load(tmp_path / "agent", env=copy.deepcopy(env))
    assert whole_state(loaded.learn(300), tmp_path / "a") == whole_state(original.learn(300), tmp_path / "b")
    assert agent.load(tmp_path / "agent").num_timesteps == steps


@every_case
def test_an_unsupported_space_says_what_is_needed(agent, make_env, settings):
    env = gym.make("Pendulum-v1")
    if agent.takes_box_actions:
        env.action_space = gym.spaces.Text(5)
    with pytest.raises(ValueError, match="Discrete"):
        agent(env, **settings)


@every_case
def test_all_state_is_declared(agent, make_env, settings, tmp_path):
    model = agent(make_env(), seed=0, **settings).learn(300)
    model.predict(model.env.reset()[0], deterministic=True)
    assert re.findall(r'"own (\w+)"', whole_state(model, tmp_path / "a")["agent.json"].decode()) == []


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("saved_v*/*.zip")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_released_format_open(path):
    agent, make_env, _ = CASES[path.stem]
    assert agent.load(path, make_env()).learn(100).num_timesteps == 400


def test_progress_bar(capsys):
    agent, make_env, _ = CASES["UCB"]
    agent(make_env()).learn(100, progress_bar=True)
    assert "100%" in capsys.readouterr().err
