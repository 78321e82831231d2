"""Experiments, reports and the command line: the only code that reads an environment's ground truth."""
