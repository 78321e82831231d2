"""Bandit baselines: rules that ignore the matrix, and the published low-rank rivals."""
