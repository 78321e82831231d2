"""``policy_value``: its intervals cover, its own plans are not overrated, and it does not guess."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from lowrank_agents import LowRankRL, OfflineRL, evaluate
from lowrank_agents.mdps.continuous.learner import VectorLearner
from lowrank_agents.mdps.evaluation import counts, vectors
from lowrank_envs import GenerativeAccess

GAMMA = 0.9
ENDING = 0.1


def random_mdp(n_states, n_actions, seed=0):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(n_states, 0.3), (n_actions, n_states)), rng.random((n_states, n_actions))


def true_value(mdp, policy):
    return evaluate(*mdp, policy, GAMMA, continuing=np.full(len(policy), 1 - ENDING)).mean()


def fitted(mdp, policy, n_episodes, seed, noise=0.5):
    """An agent on whole episodes that start anywhere, in no order."""
    kernel, rewards = mdp
    rng = np.random.default_rng(seed)
    states = rng.integers(len(rewards), size=n_episodes)
    rounds = []
    while len(states):
        actions = (policy[states].cumsum(axis=1) > rng.random((len(states), 1))).argmax(axis=1)
        reached = (kernel[actions, states].cumsum(axis=1) > rng.random((len(states), 1))).argmax(axis=1)
        ended = rng.random(len(states)) < ENDING
        rounds.append((states, actions, rng.normal(rewards[states, actions], noise), reached, ended))
        states = reached[~ended]
    n_states, n_actions = rewards.shape
    columns = map(np.concatenate, zip(*rounds, strict=True))
    return OfflineRL.from_arrays(
        *columns, n_states=n_states, n_actions=n_actions, gamma=GAMMA, method="counts"
    )


def coverage(values, truths):
    _, low, high, _ = np.transpose(values)
    return np.mean((low <= truths) & (truths <= high))


@pytest.mark.parametrize("target", [np.tile([0.7, 0.3], (8, 1)), np.eye(2)[[0, 1] * 4] * 0.9 + 0.05])
def test_intervals_cover_the_truth_and_not_a_planted_error(target):
    mdp = random_mdp(8, 2)
    agents = [fitted(mdp, np.tile([0.7, 0.3], (8, 1)), 150, seed) for seed in range(60)]
    truth = true_value(mdp, target)
    values = [agent.policy_value(target) for agent in agents]
    assert coverage(values, truth) >= 0.9
    assert coverage(values, 1.3 * truth) <= 0.3
    assert 0.35 <= coverage([agent.policy_value(target, level=0.5) for agent in agents], truth) <= 0.65


def test_a_plan_that_luck_chose_is_not_overrated(monkeypatch):
    kernel, _ = random_mdp(10, 6)
    mdp = kernel, np.zeros((10, 6))
    agents = [fitted(mdp, np.full((10, 6), 1 / 6), 100, seed) for seed in range(20)]
    values = [agent.policy_value() for agent in agents]
    softened = [agent.policy_value(0.9 * np.eye(6)[agent.policy] + 0.1 / 6) for agent in agents]
    for own in values, softened:
        assert abs(np.mean([value.estimate for value in own])) < 0.12
        assert coverage(own, 0) >= 0.9
    assert agents[0].policy_value(agents[0].plan()) == agents[0].policy_value(agents[0].policy) == values[0]
    monkeypatch.setattr(counts, "follows_plan", lambda *_: False)  # the planted error: no cross-fitting
    assert coverage([agent.policy_value() for agent in agents], 0) <= 0.3


def test_rare_actions_that_the_logging_policy_missed_leave_its_interval_narrow():
    kernel, rewards = random_mdp(40, 30)
    mdp = kernel, rewards + (np.arange(30) == 0)
    habit = np.tile(np.where(np.arange(30), 0.3 / 29, 0.7), (40, 1))
    agents = [fitted(mdp, habit, 300, seed) for seed in range(20)]
    values = [agent.policy_value(habit) for agent in agents]
    assert (agents[0].visits == 0).mean() > 0.3
    assert coverage(values, true_value(mdp, habit)) >= 0.9
    assert np.median([value.high - value.low for value in values]) < 0.25 * true_value(mdp, habit)
    assert agents[0].policy_value(np.full((40, 30), 1 / 30)).support < 0.5


def test_a_log_of_one_action_does_not_pass_for_a_short_log_of_all():
    states = np.arange(600) // 2
    agent = OfflineRL.from_arrays(
        states, 0 * states, 1 + 0 * states, states, True, n_actions=4, method="counts"
    )
    value = agent.policy_value(np.full((300, 4), 0.25))
    assert value[1:] == pytest.approx((0.25, 1, 0.25), abs=0.01)


def fork(**settings):
    """From "a", half the episodes pass through "b", where only action 0 was tried. Ends pay 0 or 1."""
    lines = [
        ("a", 0, 0, "b", False),
        ("b", 0, 1, "end", True),
        ("a", 0, 0, "end", True),
        ("c", 1, 1, "end", True),
    ]
    states, actions, rewards, reached, ended = zip(*lines, strict=True)
    return OfflineRL.from_arrays(states, actions, rewards, reached, ended, weights=[1e6] * 4, **settings)


def test_an_untried_action_may_be_worth_anything_and_has_no_value():
    agent = fork(gamma=1)
    assert agent.labels == ("a", "b", "c", "end")
    value = agent.policy_value([0, 1, 1, 0], starts="a")
    assert (value.low, value.high) == pytest.approx((0, 0.5), abs=0.01)
    assert 0.5 < value.support < 0.7
    assert agent.policy_value([0, 1, 1, 0], starts=["c"]) == pytest.approx((1, 1, 1, 1), abs=1e-3)
    assert agent.policy_value([0, 1, 1, 0], "a", reward_range=(-1, 1))[1:3] == (-np.inf, np.inf)
    values = fork().evaluate([0, 1, 1, 0])
    np.testing.assert_allclose(values, [np.nan, np.nan, 1, 0], atol=1e-3)
    assert np.array([0, 0, 0.5, 0.5]) @ values == pytest.approx(0.5, abs=1e-3)
    assert np.isnan(fork().evaluate([0, 1, 1, 0], horizon=2)[:, 0]).tolist() == [True, False]


def test_a_loop_that_one_random_step_made_is_not_believed():
    log = [0, 0, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0], [2, 2, 1, 1], [True, True, False, False]
    value = OfflineRL.from_arrays(*log, weights=[700, 299, 1, 1], n_actions=2).policy_value(
        [0, 0, 0], starts=1
    )
    assert value == (0.5, 0, 1, 0)


def test_starts_are_those_of_the_episodes_or_are_asked_for():
    """Episodes of three steps go from state 0 to state 1, which pays 1 for ever."""
    columns = [0, 1, 1] * 50, [0] * 150, [0, 1, 1] * 50, [1] * 150
    in_order = OfflineRL.from_arrays(*columns, gamma=0.5)
    marked = OfflineRL(n_states=2, n_actions=1, gamma=0.5)
    unmarked = OfflineRL(n_states=2, n_actions=1, gamma=0.5)
    for time, step in enumerate(zip(*columns, strict=True)):
        marked.tell(*step, truncated=time % 3 == 2)
        unmarked.tell(*step)
    assert [agent.policy_value().estimate for agent in (in_order, marked)] == pytest.approx([1, 1])
    with pytest.raises(ValueError, match="starts="):
        unmarked.policy_value()
    for starts, value in ([0, 1, 1, 1], 1.75), (1, 2), ([0.5, 0.5], 1.5):
        assert unmarked.policy_value(starts=starts).estimate == pytest.approx(value)


def test_a_shuffled_log_of_vectors_has_the_starts_of_its_episodes():
    """Each episode counts down three steps that pay 1."""
    states = (
        (np.random.default_rng(0).random((100, 1)) + np.arange(3, 0, -1)).reshape(-1, 1).astype(np.float32)
    )
    order = np.random.default_rng(0).permutation(300)
    columns = states, np.zeros(300, int), np.ones(300), np.roll(states, -1), states[:, 0] < 2
    agent = OfflineRL.from_arrays(*(column[order] for column in columns), gamma=1)
    assert agent.policy_value(lambda state: 0).estimate == pytest.approx(3, abs=0.05)


def test_a_data_frame_of_episodes_needs_no_next_state():
    lines = [(2 * n, "new", "offer", 1) for n in range(20)]
    lines += [(2 * n + 1, *step) for n in range(20) for step in [("new", "call", 0), ("warm", "offer", 10)]]
    agent = OfflineRL.from_log(pd.DataFrame(lines, columns=["episode", "state", "action", "reward"]), gamma=1)
    assert [agent.action_labels[action] for action in agent.policy[:2]] == ["call", "offer"]
    assert agent.policy_value().estimate == pytest.approx(10)


def test_an_online_agent_values_its_plan_and_goes_on_unchanged():
    make = lambda: gym.make("LowRankMDP-v0", n_states=12, noise_std=0.3, max_episode_steps=50)  # noqa: E731
    agent, twin = (LowRankRL(make(), gamma=GAMMA, seed=0).learn(2000) for _ in range(2))
    value = agent.policy_value()
    assert value.high - value.low < 0.25 * value.estimate
    np.testing.assert_array_equal(agent.learn(300).visits, twin.learn(300).visits)

    truth = agent.env.unwrapped
    covered = []
    for seed in range(20):
        agent = LowRankRL(make(), gamma=GAMMA, seed=seed).learn(2000)
        value = agent.policy_value()
        true = evaluate(truth.kernel, truth.rewards, agent.plan(), GAMMA).mean()
        covered.append([value.low < claim < value.high for claim in (true, 1.2 * true)])
    right, planted = np.sum(covered, axis=0)
    assert right >= 17 and planted <= 2


def test_a_step_seen_once_backs_a_plan_where_nothing_is_random():
    agent = OfflineRL.from_arrays(
        [0, 0], [0, 1], [0, 1], [0, 0], [False, True], weights=[999, 1], pessimism=0
    )
    assert agent.policy_value().estimate == pytest.approx(1)


def test_a_simulator_shows_no_starts():
    agent = LowRankRL(n_states=12, n_actions=4)
    pairs = np.arange(2000) % 12, np.arange(2000) // 500
    env = GenerativeAccess(gym.make("LowRankMDP-v0", n_states=12))
    env.reset(seed=0)
    reached, rewards = env.sample(*pairs)
    agent.tell(*pairs, rewards, reached)
    with pytest.raises(ValueError, match="starts="):
        agent.policy_value()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("storage/saved_v[12]/*[ke]RL*")), ids=str
)
def test_agents_of_earlier_releases_have_values(path):
    agent = (OfflineRL if "Offline" in path.name else LowRankRL).load(path)
    value = agent.policy_value(starts=0 if agent.spaces.tabular else None)
    assert value.low <= value.estimate <= value.high


def offers(n, seed, choose=lambda offers, rng: rng.integers(2, size=len(offers))):
    """Accept a uniform offer and end, or wait for another."""
    rng = np.random.default_rng(seed)
    path = rng.random((n + 1, 1))
    accepted = choose(path[:-1, 0], rng).astype(int)
    log = path[:-1], accepted, accepted * path[:-1, 0], path[1:], accepted
    return OfflineRL.from_arrays(*log, n_actions=2, gamma=GAMMA, seed=seed)


def worth_of_accepting_above(bar):
    return (1 - bar**2) / 2 / (1 - GAMMA * bar)


@pytest.fixture
def no_planning(monkeypatch):
    """Saves the time of a plan, where the policy owes nothing to one."""
    monkeypatch.setattr(VectorLearner, "plan", lambda self: lambda observations: 0 * observations[..., 0])


def test_intervals_on_vectors_cover_the_truth_and_not_a_planted_error(no_planning):
    values = [offers(600, seed).policy_value(lambda offer: offer[..., 0] > 0.6) for seed in range(40)]
    assert coverage(values, worth_of_accepting_above(0.6)) >= 0.9
    assert coverage(values, 1.1 * worth_of_accepting_above(0.6)) <= 0.2


def test_a_plan_on_vectors_is_valued_by_cross_fitting():
    agent = offers(600, 0)
    grid = np.linspace(0, 1, 1001)
    accepts = agent.predict(grid[:, None])[0]
    truth = np.mean(accepts * grid) / (1 - GAMMA * np.mean(1 - accepts))
    value = agent.policy_value(agent, level=0.999)  # of one log, so chance must hardly ever break it
    assert value.low < truth < value.high < value.low + 0.15
    assert agent.policy_value(lambda offer: agent.predict(offer)[0], level=0.999) == value


def test_a_policy_that_follows_the_plan_on_vectors_shares_its_luck(monkeypatch):
    """Rewards are pure noise. The planner repeats the nearest logged action only if it paid."""

    def overfitted(learner, horizon=None):
        steps = learner.transitions()
        best = steps.actions ^ (steps.rewards < 0)
        return lambda x: best[np.abs(np.reshape(x, (-1, 1)) - steps.states[:, 0]).argmin(axis=1)]

    monkeypatch.setattr(VectorLearner, "plan", overfitted)
    rng = np.random.default_rng(0)
    states = rng.random((600, 1))
    log = states, rng.integers(2, size=600), rng.normal(size=600), states, True
    agent = OfflineRL.from_arrays(*log, seed=0)
    plan = agent.plan()
    assert agent.policy_value(lambda x: plan(x)) == agent.policy_value()
    for policy in plan, lambda x: plan(x) * (np.ravel(x) > 0.1):
        value = agent.policy_value(policy)
        assert value.low < 0 < value.high and abs(value.estimate) < 0.15
    monkeypatch.setattr(vectors, "follows_plan", lambda *_: False)  # the planted error: no cross-fitting
    assert agent.policy_value(plan).low > 0


def pendulum(policy, n_episodes, length, rng):
    """The columns of episodes of Pendulum-v1, each as (length, n_episodes, ...)."""
    angles, speeds = rng.uniform(-1, 1, (2, n_episodes)) * [[np.pi], [1]]
    path = [np.column_stack([np.cos(angles), np.sin(angles), speeds])]
    torques, rewards = [], []
    for _ in range(length):
        torque = policy(path[-1]).ravel()
        rewards.append(-(((angles + np.pi) % (2 * np.pi) - np.pi) ** 2) - 0.1 * speeds**2 - 0.001 * torque**2)
        speeds = np.clip(speeds + 0.75 * np.sin(angles) + 0.15 * torque, -8, 8)
        angles = angles + 0.05 * speeds
        path.append(np.column_stack([np.cos(angles), np.sin(angles), speeds]))
        torques.append(torque)
    return np.array(path[:-1]), np.array(torques), np.array(rewards), np.array(path[1:])


def test_a_swing_up_is_valued_from_random_torques(no_planning):
    def swing_up(observations):
        height, side, speed = observations.T
        pumping = -speed * (speed**2 / 2 + 15 * (height - 1))
        return np.where(height > 0.85, -10 * np.arctan2(side, height) - 2 * speed, pumping).clip(-2, 2)

    rng = np.random.default_rng(0)
    states, _, rewards, _ = pendulum(swing_up, 500, 150, rng)
    truth = 0.95 ** np.arange(150) @ rewards.mean(axis=1)
    log = pendulum(lambda x: rng.uniform(-2, 2, len(x)), 50, 200, rng)
    agent = OfflineRL.from_arrays(*(np.concatenate(column) for column in log), gamma=0.95, seed=0)
    value = agent.policy_value(swing_up, states[0])
    assert value.low < truth < value.high < value.low + abs(truth)
    assert value.estimate == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize(("memory", "rotated"), [(0, False), (0.95, False), (0, True)])
def test_sixty_irrelevant_coordinates_do_not_bias_the_value(memory, rotated, no_planning):
    """A position keeps 0.8 of itself, is pushed by a random action and by noise, and costs its square."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=5000)
    path = rng.normal(size=(5001, 61))
    for step, action in enumerate(actions):
        path[step + 1, 1:] += memory * path[step, 1:]
        path[step + 1, 0] = 0.8 * path[step, 0] + action - 0.5 + 0.3 * path[step + 1, 0]
    positions, truth = np.zeros(4000), 0.0
    for step in range(80):
        truth -= GAMMA**step * np.mean(positions**2)
        positions = 0.8 * positions + (positions < 0) - 0.5 + 0.3 * rng.normal(size=4000)
    axes = np.linalg.qr(rng.normal(size=(61, 61)))[0] if rotated else np.eye(61)
    agent = OfflineRL.from_arrays(
        path[:-1] @ axes, actions, -(path[:-1, 0] ** 2), path[1:] @ axes, gamma=GAMMA
    )
    starts = path[:1000] * (np.arange(61) > 0) @ axes
    value = agent.policy_value(lambda x: x @ axes[0] < 0, starts)
    assert value.low < truth < value.high < value.low + 0.4 * abs(truth)


def test_a_log_that_never_varies_its_action_backs_only_its_own_policy(no_planning):
    agent = offers(600, 0, lambda offers, rng: offers > 0.8)
    assert agent.policy_value(lambda offer: offer[..., 0] > 0.8).support > 0.95
    value = agent.policy_value(lambda offer: 1, starts=[0.1])
    assert (value.support, value.low) == (0, 0)


def test_a_log_in_which_the_pole_never_falls_says_nothing_for_pushing_left():
    env = gym.make("CartPole-v1")
    rng = np.random.default_rng(0)
    state, _ = env.reset(seed=0)
    steps = []
    for _ in range(1500):
        action = int(rng.integers(2) if rng.random() < 0.1 else state[2] + state[3] / 2 > 0)
        reached, reward, terminated, truncated, _ = env.step(action)
        steps.append((state, action, reward, reached, terminated))
        state = env.reset()[0] if terminated or truncated else reached
    agent = OfflineRL.from_arrays(*map(np.array, zip(*steps, strict=True)), rank=100, seed=0)
    value = agent.policy_value(lambda state: 0)
    assert (value.low < 9, value.high > 99, value.support < 0.1) == (True, True, True)
    assert np.isnan(agent.features(state) @ agent.evaluate(lambda state: 0))


def test_bad_questions():
    agent = fork()
    for ask, cause in [
        (lambda: agent.policy_value(level=95), "level"),
        (lambda: agent.policy_value(starts="z"), "unknown label"),
        (lambda: agent.policy_value(starts=[]), "empty"),
        (lambda: agent.policy_value([0, 1]), "shape"),
        (lambda: agent.policy_value(reward_range=(1, 0)), "reward_range"),
        (lambda: offers(20, 0).policy_value(starts=[[0, 1]]), "shape"),
        (lambda: LowRankRL(n_states=2, n_actions=2).policy_value(), "no samples"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ask()


def test_a_reading_too_large_to_hold_changes_nothing():
    agent = offers(20, 0)
    with pytest.raises(ValueError, match="within"):
        agent.tell([[0.5], [1e39]], [0, 0], [0, 0], [[0.5], [0.5]])
    assert agent.samples_seen == len(agent._learner.transitions().rewards) == 20
