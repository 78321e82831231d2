"""Mean-field variational Bayes for a CP decomposition with effects: deterministic, and linear in the cells.

    η = Σ_f effect_f[level] + Σ_k Π_f loading_f[level, k],    q = Π over levels of N(mean, covariance)

For a matrix it is that of Lim and Teh (2007), "Variational Bayesian approach to movie rating prediction".
Links and variance functions enter by quasi-likelihood (Wedderburn, 1974, doi:10.1093/biomet/61.3.439).

``levels`` holds each level's Gaussian, ``design`` sums over the cells, ``sweeps`` improves a fit of one rank,
``directions`` proposes components, ``rank`` chooses the rank, and ``models`` fits the members of a stack.
"""
