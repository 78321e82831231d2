"""Users' files: one reader for matrices and logs, and a writer that keeps labels as text."""

from .logs import KINDS, Pairs, RewardLog, Steps
from .matrix import Matrix
from .read import Table, read_matrix, read_table
from .write import write_csv

__all__ = [
    "KINDS",
    "Matrix",
    "Pairs",
    "RewardLog",
    "Steps",
    "Table",
    "read_matrix",
    "read_table",
    "write_csv",
]
