"""What a caller asserts about the rewards, and asks of their fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .gaussian_process.levels import LevelCovariance


class FitSettings(NamedTuple):
    """The arguments of ``estimate_rewards``, and those that only agents and campaigns give.

    Attributes:
        quick: for agents that refit often. One fit is made, with the identity link, under what the values
            alone show. No reward is set aside, and no signal is tested for.
        levels: how alike the levels of each factor are; left out, they are unrelated.
        sign: 1 if higher rewards are better and −1 if lower ones are, so that penalties can be told.
        tick: called after each sweep.
    """

    rank: int | None = None
    noise_std: float | None = None
    noise: str | None = None
    bounds: tuple[float, float] | None = None
    quick: bool = False
    levels: Sequence[LevelCovariance] = ()
    sign: int = 0
    tick: Callable[[str], None] = lambda _: None

    @property
    def learns_noise(self) -> bool:
        return not (self.quick or self.noise) and self.noise_std is None
