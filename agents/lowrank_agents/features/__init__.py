"""From steps with vector observations to a finite low-rank model.

P(x′ | x, a) = Σₖ φₖ(x, a)·μₖ(x′) over K landmarks is a low-rank MDP, and it plans as a finite one with K
states. ``fit.fit_model`` finds the landmarks: the clusters of the observations if they have any
(``clusters``, ``cluster_model``), or else points spread among them, between which a learned step moves
(``landmarks``, ``dynamics``).
"""
