"""Estimators: arrays in, a frozen estimate out. Nothing here knows an environment or an agent."""
