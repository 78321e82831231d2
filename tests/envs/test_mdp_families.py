"""The classic families against their definitions, their lifted forms, and sparse kernels."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from lowrank_agents import solve
from lowrank_envs import LowRankMDP


def start_value(env, gamma=0.99):
    return env.initial @ solve(env.kernel, env.rewards, gamma).values


def test_the_river_is_river_swim():
    env = gym.make("LowRankMDP-v0", family="river", rank=4).unwrapped
    drift, swim = env.kernel.to_dense()
    assert np.array_equal(drift, np.eye(4)[[0, 0, 1, 2]])
    assert swim.tolist() == [[0.4, 0.6, 0, 0], [0.05, 0.6, 0.35, 0], [0, 0.05, 0.6, 0.35], [0, 0, 0.4, 0.6]]
    assert env.rewards.tolist() == [[0.005, 0], [0, 0], [0, 0], [0, 1]]
    assert env.reset()[0] == 0 and LowRankMDP(family="river").n_states == 6


def test_one_path_through_the_deep_sea_pays():
    env = LowRankMDP(family="deep-sea", side=7, instance_seed=1)
    policy = solve(env.kernel, env.rewards, 0.99).policy
    state = env.reset(seed=0)[0]
    path = []
    for _ in range(7):
        state, reward, terminated, *_ = env.step(policy[state])
        path.append((state, reward, terminated))
    states, rewards, ends = zip(*path, strict=True)
    assert states == (8, 16, 24, 32, 40, 48, 0) and not any(ends)
    assert sum(rewards) == pytest.approx(0.99) and np.count_nonzero(env.rewards > 0) == 1
    assert set(policy[::8]) == {0, 1}
    assert not np.array_equal(env.rewards, LowRankMDP(family="deep-sea", side=7).rewards)


def test_the_rooms_have_four_doors_and_slippery_moves():
    env = LowRankMDP(family="rooms")
    kernel = env.kernel.to_dense()
    reached = (np.linalg.matrix_power(kernel.mean(axis=0), 200)[0] > 0).reshape(19, 19)
    assert np.flatnonzero(reached[9]).tolist() == np.flatnonzero(reached[:, 9]).tolist() == [4, 14]
    assert reached.sum() == 4 * 81 + 4
    assert kernel[1, 20, [21, 1, 39, 19]] == pytest.approx([0.85, 0.05, 0.05, 0.05])
    assert kernel[:, -1, 0] == pytest.approx(1) and env.rewards[-1].all() and not env.rewards[:-1].any()


@pytest.mark.parametrize(
    "settings",
    [{"family": "river", "rank": 5}, {"family": "deep-sea", "side": 3}, {"family": "rooms", "side": 3}],
)
def test_a_lifted_problem_keeps_its_value_and_its_rank(settings):
    classic = LowRankMDP(**settings)
    lifted = LowRankMDP(n_states=7 * classic.n_states, **settings)
    assert start_value(lifted) == pytest.approx(start_value(classic))
    assert (
        np.linalg.matrix_rank(np.vstack(lifted.kernel.to_dense())) <= lifted.kernel.rank == classic.n_states
    )
    starts = np.flatnonzero(lifted.initial)
    assert len(starts) == 7 and np.ptp(starts) > 6


def test_the_common_family_shares_its_laws_of_the_next_state():
    kernel = LowRankMDP(30, 5, 3, "common").kernel.to_dense()
    assert np.linalg.matrix_rank(np.vstack(kernel)) == 3
    assert np.linalg.matrix_rank(np.hstack(kernel)) > 3


def as_objects(matrices):
    held = np.empty(len(matrices), object)
    held[:] = [sparse.csr_matrix(matrix) for matrix in matrices]
    return held


@pytest.mark.parametrize(
    "form",
    [
        lambda dense: [sparse.csr_array(matrix) for matrix in dense],
        lambda dense: tuple(sparse.coo_matrix(matrix) for matrix in dense),
        lambda dense: [sparse.lil_matrix(dense[0]), dense[1]],
        as_objects,
    ],
)
def test_sparse_matrices_are_a_kernel(form):
    river = LowRankMDP(family="river")
    dense = river.kernel.to_dense()
    assert np.array_equal(LowRankMDP(transitions=form(dense)).kernel.to_dense(), dense)
    assert solve(form(dense), river.rewards).values == pytest.approx(solve(dense, river.rewards).values)


def test_a_large_sparse_kernel_is_solved_without_a_dense_copy():
    size = 100_000
    stay = sparse.eye_array(size, dtype=int)
    assert solve([stay, stay], np.ones(size), 0.9).values == pytest.approx(10)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"family": "river", "n_states": 200}, "multiple of the 6 states"),
        ({"family": "river", "n_actions": 4}, "sets n_actions to 2"),
        ({"family": "river", "rank": 1}, "length of the river"),
        ({"family": "rooms", "rank": 4}, "sets rank to 361"),
        ({"family": "rooms", "side": 2}, "side"),
        ({"family": "deep-sea", "side": 10**5}, "GB of memory"),
        ({"side": 5}, "deep-sea"),
        (
            {"transitions": [sparse.eye_array(2), 0.99 * sparse.eye_array(2)]},
            r"action 1, state 0 sums to 0\.99",
        ),
        ({"transitions": [sparse.csr_array([[1, 0], [1.5, -0.5]])]}, r"state 1 holds -0\.5"),
        ({"transitions": [sparse.csr_array([[1, 0], [np.nan, 1]])]}, "state 1 holds nan"),
        ({"transitions": [sparse.eye_array(2), sparse.eye_array(3)]}, "square and of one size"),
        ({"transitions": sparse.eye_array(2)}, "for each action"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        LowRankMDP(**settings)
