"""Helpers that know no environment and no agent, so that every layer may import them."""
