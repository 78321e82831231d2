"""The constants that several of these modules share."""

MOST_LANDMARKS = 2000  # by default, and the most clusters
NEGLIGIBLE = 1e-4  # a share of a quantity's scale, or a chance, that is too small to matter
SIGNIFICANT = 4.5  # standard errors, for a finding that is the best of hundreds
SUBSAMPLE = 1000  # steps that are enough to make a rough choice, such as that of a scale
ROUNDS = 3  # of an iteration that soon settles, such as k-means
