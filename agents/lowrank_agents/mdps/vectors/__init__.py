"""The learners behind the MDP agents on vector observations, and their plans."""
