"""Bandit agents, one algorithm a file."""
