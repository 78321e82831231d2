"""MDP agents that ignore the low rank, to compare with."""
