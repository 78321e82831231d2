"""Agents for MDPs, one algorithm a file."""
