"""The scores that a comparison can hold."""

from typing import NamedTuple


class Metric(NamedTuple):
    """A score's title in reports, and its direction. One where lower is better is never negative."""

    title: str
    higher_is_better: bool = False


METRICS = {
    "episode_return": Metric("Episode return", higher_is_better=True),
    "own_gap": Metric("Normalised gap, own reward"),
    "latent_gap": Metric("Normalised gap, latent rewards"),
    "random_gap": Metric("Normalised gap, random rewards"),
    "regret": Metric("Pseudo-regret"),
    "recommendation_gap": Metric("Gap of the recommendation"),
    "seconds": Metric("Seconds"),
}
"""By column, the most telling of each kind of problem first."""
