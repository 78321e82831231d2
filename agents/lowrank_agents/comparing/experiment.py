"""What a comparison consists of, as plain data that a folder can hold."""

from typing import Any, NamedTuple


class Point(NamedTuple):
    """One point of the sweep.

    Attributes:
        described: the problem, as each of its runs describes it.
        swept: the swept values, as text.
        title: what kind of problem it is, in words; empty if that was not stored.
    """

    described: dict[str, Any]
    swept: dict[str, str]
    title: str

    @property
    def where(self) -> str:
        """The swept values, as ``name=value, ...``."""
        return ", ".join(f"{name}={value}" for name, value in self.swept.items())

    @property
    def name(self) -> str:
        """The environment's name, and the swept values."""
        return ", ".join(filter(None, [self.described["env"], self.where]))

    def holds(self, run: dict[str, Any]) -> bool:
        """Whether a run, as it is described, belongs here."""
        return all(run.get(name) == value for name, value in self.described.items())


class Experiment(NamedTuple):
    """Every agent runs with every seed at every point, for ``steps`` samples and so many ``checkpoints``."""

    points: list[Point]
    agents: list[str]
    seeds: list[int]
    steps: int
    checkpoints: int
    notes: list[str]

    @property
    def described(self) -> dict[str, Any]:
        """What was asked for, as JSON holds it."""
        return {
            "problems": [point.described for point in self.points],
            "agents": self.agents,
            "seeds": self.seeds,
            "steps": self.steps,
            "checkpoints": self.checkpoints,
        }

    def place_of(self, run: dict[str, Any]) -> tuple[int, int, int]:
        """The place of a described run's agent, its seed, and the place of its point."""
        points = [place for place, point in enumerate(self.points) if point.holds(run)]
        if not points or run["agent"] not in self.agents:
            raise ValueError(f"a stored run of {run['agent']} is no part of this experiment")
        return self.agents.index(run["agent"]), run["seed"], points[0]
