"""Labelled experiments on any number of factors: batch Bayesian optimisation on the reward model.

``campaign`` is the interface, ``space`` knows the labels, ``trials`` what was run, and ``objective`` how good
a combination is. Within a ``region``, ``acquisition`` picks a batch.
"""
