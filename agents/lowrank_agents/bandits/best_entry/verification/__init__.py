"""Verifying a guess at the best entry by the entries' own rewards, with no low-rank assumption."""
