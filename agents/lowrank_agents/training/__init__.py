"""The habits of Stable-Baselines3 around ``learn``: callbacks, logs and constructor keywords."""
