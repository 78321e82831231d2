"""Labelled experiments on any number of factors, on top of the reward model.

``campaign`` is the interface. ``space`` knows the labels, ``books`` what was run, and ``surface`` the model.
Within a ``region``, ``design`` picks a batch with no model and ``picks`` does so with one.
"""
