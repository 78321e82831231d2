"""Comparing agents: problems, the roster, runs, workers, the result folder and its reports."""
