"""The parts of a verification: the bets and the bound on the noise."""

import numpy as np
import pytest

from lowrank_agents.bandits.best_entry.verification.bets import Bets
from lowrank_agents.bandits.best_entry.verification.noise import Noise
from lowrank_agents.rewards.gibbs import Stated
from lowrank_agents.rewards.observations import Observations

BELOW, ABOVE = 1, -1
NOISES = {
    "gaussian": lambda rng, size: rng.standard_normal(size),
    "student": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3),
    "exponential": lambda rng, size: rng.exponential(size=size) - 1,
    "rare": lambda rng, size: ((rng.random(size) < 0.02) - 0.02) / 0.14,
}


def observed(means, pulls, draw):
    seen = Observations((len(means),))
    arms = np.arange(len(means)).repeat(pulls)
    seen.add(arms, draw(np.random.default_rng(0), np.asarray(means)[arms]))
    return seen


def share_misled(noise, side, deviation):
    """Of 2,000 entries of mean 0 and deviation 1, those whose wealth at 0 ever reaches 20."""
    rng = np.random.default_rng(0)
    seen = Observations((2000,))
    bets = Bets(side, first_stake=1.0)
    misled = np.zeros(2000, bool)
    for size in (1, 1, 2, 3, 1, 5, 8, 2, 4, 4):
        arms = np.arange(2000).repeat(size)
        seen.add(arms, NOISES[noise](rng, len(arms)))
        bets.settle(seen)
        misled |= bets.evidence(0.0, np.full(2000, deviation)) >= np.log(20)
        bets.place(seen, np.maximum(-side * seen.means, 0.3), 0.0)
    return misled.mean()


@pytest.mark.parametrize("side", [BELOW, ABOVE])
@pytest.mark.parametrize("noise", NOISES)
def test_bets_at_the_true_mean_seldom_win(noise, side):
    assert share_misled(noise, side, deviation=1.0) <= 0.05


def test_too_small_a_deviation_would_show():
    assert share_misled("gaussian", BELOW, deviation=0.5) > 0.1


def test_a_round_is_one_batch_of_its_own_rewards():
    seen = Observations((2,))
    seen.add(np.array([0]), np.array([100.0]))
    bets = Bets(BELOW, first_stake=0.0)
    bets.place(seen, np.array([0.5]), new_stake=2.0)
    seen.add(np.array([0, 0, 0, 0, 1]), np.array([1.0, 2, 3, 2, 9]))
    bets.settle(seen)
    # The first has z = 2·(5 − 2)/2 and κ = 1. The second is far above the level, and loses all that it can.
    np.testing.assert_allclose(bets.evidence(5.0, np.full(2, 2.0)), np.log([17 / 3, 1 / 6]))


@pytest.mark.parametrize("side", [BELOW, ABOVE])
def test_folded_bets_stay_small_and_never_overstate_the_wealth(side):
    rng = np.random.default_rng(0)
    seen = Observations((3000,))
    kept, folded = Bets(side, first_stake=0.2), Bets(side, first_stake=0.2)
    ones = np.ones(3000)
    level = 1e6 + 0.2 * side
    for _ in range(20):
        seen.add(np.arange(3000).repeat(4), rng.normal(1e6, 1, 12_000))
        for bets in (kept, folded):
            bets.settle(seen)
            bets.place(seen, 0.2 * ones, 0.0)
        folded.fold(level, ones)
    assert len(folded._cells) < len(kept._cells) / 5
    np.testing.assert_allclose(folded.evidence(level, ones), kept.evidence(level, ones), atol=1e-6)
    for shift, scale in [(0.05, 1), (-0.05, 1.2), (3, 1), (-3, 0.01)]:
        loss = kept.evidence(level + shift, scale * ones) - folded.evidence(level + shift, scale * ones)
        assert loss.min() > -1e-6
        assert abs(shift) > 1 or loss.mean() < 0.05


@pytest.mark.parametrize("rewards", [(0.0, 1.0), (-100.0, 0.0)])
def test_with_two_values_the_evidence_grows_with_the_level(rewards):
    low, high = rewards
    seen = observed([0.0, 0.1, 0.5, 1.0], 20, lambda rng, p: np.where(rng.random(len(p)) < p, high, low))
    bets = Bets(BELOW, first_stake=0.4)
    bets.settle(seen)
    noise = Noise(seen, 2, Stated())
    assert noise.at(low + 0.1 * (high - low)) == pytest.approx(0.3 * (high - low))
    evidence = [bets.evidence(level, noise.of_cells(level)) for level in np.linspace(low, high, 50)]
    assert (np.diff(evidence, axis=0) >= 0).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_noise_is_that_at_the_top(sign):
    means = sign * np.geomspace(1, 1000, 10)
    seen = observed(means, 400, lambda rng, mean: mean * (1 + 0.1 * rng.standard_normal(len(mean))))
    noise = Noise(seen, int(means.argmax()), Stated())
    assert noise.typical == pytest.approx(0.1 * abs(means.max()), rel=0.15)
    assert (noise.own > 0.08 * np.abs(means)).all()


def test_a_steady_leader_does_not_hide_the_noise_of_its_rivals():
    seen = observed(
        [0.5, 0, 0, 0], [500, 8, 8, 8], lambda rng, mean: mean + (mean == 0) * rng.normal(size=524)
    )
    assert Noise(seen, 0, Stated()).typical > 0.7
