"""The one transition model: counts, factors, shrinkage and the estimate."""
