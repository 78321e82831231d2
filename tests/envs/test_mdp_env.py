import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lowrank_agents import solve
from lowrank_envs import ForwardAccess, GenerativeAccess, LowRankMDP
from lowrank_envs.mdp.families import RANDOM_FAMILIES
from lowrank_envs.support import sampling

S, A = 7, 3
UNIFORM = np.full((S, A), 1 / A)


@pytest.mark.parametrize("family", RANDOM_FAMILIES)
@given(
    n_states=st.integers(1, 12), n_actions=st.integers(1, 4), rank=st.integers(1, 5), seed=st.integers(0, 99)
)
def test_kernels_are_stochastic_and_of_low_rank(family, n_states, n_actions, rank, seed):
    env = LowRankMDP(n_states, n_actions, min(rank, n_states), family, seed)
    kernel = env.kernel.to_dense()
    assert kernel.shape == (n_actions, n_states, n_states) and kernel.min() >= 0
    assert np.allclose(kernel.sum(axis=2), 1) and np.linalg.matrix_rank(kernel).max() <= rank
    assert env.rewards.shape == (n_states, n_actions) and 0 <= env.rewards.min() <= env.rewards.max() <= 1


def between_blocks(env, size):
    return env.kernel.to_dense()[:, ::size].reshape(env.n_actions, -1, env.n_states // size, size).sum(axis=3)


def test_sticky_stays_and_the_lock_has_one_key_a_block():
    for stay, expected in ((None, 0.98), (0.5, 0.5)):
        moves = between_blocks(LowRankMDP(20, family="sticky", stay=stay), 5)
        assert np.allclose(np.diagonal(moves, axis1=1, axis2=2), expected)
    lock = LowRankMDP(20, 3, 4, "lock")
    assert np.allclose(between_blocks(lock, 5).sum(axis=0), 2 * np.eye(4)[0] + np.eye(4)[[1, 2, 3, 3]])
    assert np.flatnonzero(lock.initial).tolist() == [0, 1, 2, 3, 4]
    assert lock.rewards[15:].all() and not lock.rewards[:15].any()


def test_latent_rewards_lie_in_the_span_of_g():
    env = LowRankMDP()
    span = np.vstack([env.kernel.right.reshape(16, 200), np.ones(200), env.rewards.T])
    assert np.linalg.matrix_rank(span) == 17 and np.ptp(env.rewards) == 1


def test_the_shared_family_has_a_q_matrix_of_low_rank():
    env = LowRankMDP(30, 40, 3, "shared")
    assert np.linalg.matrix_rank(solve(env.kernel, env.rewards, 0.9).q_values, tol=1e-9) == 3


@given(st.lists(st.sampled_from([0, 0, 1e-12, 0.1, 1 / 3, 1, 7]), min_size=1, max_size=30).filter(any))
def test_an_alias_table_holds_exactly_its_law(weights):
    law = np.array(weights) / sum(weights)
    keep, alias = sampling.alias_table(law)[0].T
    held = (keep / 2**32 + np.bincount(alias, 1 - keep / 2**32, len(law))) / len(law)
    assert np.abs(held - law).max() < 1e-9 and not held[law == 0].any()
    for uniform in (0.0, np.nextafter(1, 0)):
        assert law[sampling.draw(sampling.alias_table(law), 0, uniform)] > 0


def by_step(settings, n):
    env, actions = LowRankMDP(**settings), np.random.default_rng(1).integers(A, size=n)
    start = env.reset(seed=0)[0]
    visited, rewards, *_ = zip(*map(env.step, actions), strict=True)
    return np.array([start, *visited[:-1]]), actions, np.array(visited), np.array(rewards)


def by_rollout(settings, n):
    env = ForwardAccess(LowRankMDP(**settings))
    env.reset(seed=0)
    path = env.rollout(UNIFORM, n)
    return path.states, path.actions, path.next_states, path.rewards


def by_sample(settings, n):
    env = GenerativeAccess(LowRankMDP(**settings))
    env.reset(seed=0)
    states, actions = np.random.default_rng(1).integers((S, A), size=(n, 2)).T
    return states, actions, *env.sample(states, actions)


def by_lanes(settings, n):
    lanes, actions = (
        gym.make_vec("LowRankMDP-v0", 100, **settings),
        np.random.default_rng(1).integers(A, size=n),
    )
    start = lanes.reset(seed=0)[0]
    visited, rewards, *_ = zip(*map(lanes.step, actions.reshape(-1, 100)), strict=True)
    return np.ravel([start, *visited[:-1]]), actions, np.ravel(visited), np.ravel(rewards)


@pytest.mark.parametrize("dense", [False, True], ids=["factored", "dense"])
@pytest.mark.parametrize("path", [by_step, by_rollout, by_sample, by_lanes])
def test_every_path_draws_from_the_kernel(path, dense):
    instance, means = LowRankMDP(S, A, 2).kernel, np.arange(S * A).reshape(S, A)
    kernel = instance.to_dense()
    settings = {"transitions": kernel if dense else (instance.left, instance.right), "rewards": means}
    states, actions, next_states, rewards = path(settings | {"noise_std": 0.5}, 30_000)
    counts = np.zeros_like(kernel)
    np.add.at(counts, (actions, states, next_states), 1)

    def fit(law):
        return stats.chisquare(counts, counts.sum(axis=2, keepdims=True) * law, S * A - 1, axis=None).pvalue

    assert fit(kernel) > 0.005 and fit(0.9 * kernel + 0.1 / S) < 1e-4
    assert stats.kstest(rewards - means[states, actions], stats.norm(0, 0.5).cdf).pvalue > 0.005


def test_episodes_start_from_the_initial_law():
    settings = {"n_states": 4, "initial": [0, 0.25, 0, 0.75]}
    env = LowRankMDP(**settings)
    singles = [env.reset(seed=0)[0]] + [env.reset()[0] for _ in range(3999)]
    for starts in (singles, gym.make_vec("LowRankMDP-v0", 4000, **settings).reset(seed=0)[0]):
        assert set(starts) == {1, 3} and np.mean(np.equal(starts, 3)) == pytest.approx(0.75, abs=0.02)


def test_the_ground_truth_is_a_read_only_copy():
    kernel, rewards = np.full((1, 2, 2), 0.5), np.ones((2, 1))
    env = LowRankMDP(transitions=kernel, rewards=rewards)
    kernel[:], rewards[:] = 0, 0
    for array in (env.kernel.to_dense(), env.rewards, env.initial):
        assert array.all() and not array.flags.writeable


def test_many_states_need_no_dense_kernel():
    env = ForwardAccess(gym.make("LowRankMDP-v0", n_states=200_000, n_actions=2, rank=2))
    assert env.rollout(np.zeros(200_000, np.int8), 1000).next_states.max() > 100_000
    with pytest.raises(ValueError, match=r"640\.0 GB"):
        env.unwrapped.kernel.to_dense()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"transitions": [np.eye(2), [[1, 0], [0.5, 0.49]]]}, r"action 1, state 1 sums to 0\.99"),
        ({"transitions": [[[1.5, -0.5], [0, 1]]]}, r"action 0, state 0 holds -0\.5"),
        ({"transitions": [[[1, 0], [np.nan, 1]]]}, "state 1 holds nan"),
        ({"transitions": (np.ones((1, 2, 1)), np.ones((1, 1, 2)))}, "G must .* factor 0 sums to 2"),
        ({"transitions": (np.ones((1, 2, 1)), np.ones((1, 2, 1)))}, r"G \(A, r, S\)"),
        ({"transitions": np.eye(2)}, r"\(A, S, S\)"),
        ({"rewards": np.zeros((4, 200))}, r"rewards must have shape .*\(200, 4\)"),
        ({"rewards": np.full(200, np.nan)}, "finite"),
        ({"initial": np.ones(200)}, "initial .* sums to 200"),
        ({"rank": 201}, "rank"),
        ({"family": "maze"}, "unknown family"),
        ({"stay": 0.5}, "sticky"),
        ({"n_states": 10**10}, "GB of memory"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        LowRankMDP(**settings)
