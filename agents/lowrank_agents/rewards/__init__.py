"""The one reward model: observations, likelihoods, priors, fitting, sampling and the estimate."""
