import pytest

from lowrank_agents.comparing import plots


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """Figures take most of the time of a small comparison, so only the tests of reports draw them."""
    monkeypatch.setattr(plots, "draw", lambda *_: None)
