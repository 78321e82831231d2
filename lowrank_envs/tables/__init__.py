"""Users' files: one reader for matrices and logs, and writers that keep labels as text."""

from .cells import Status
from .matrix import Matrix
from .moves import Pairs, Steps
from .read import Features, Table, read_features, read_log, read_matrix, read_table
from .results import FactorLog, RewardLog, as_log
from .roles import KINDS
from .write import add_lines, write_csv

__all__ = [
    "KINDS",
    "FactorLog",
    "Features",
    "Matrix",
    "Pairs",
    "RewardLog",
    "Status",
    "Steps",
    "Table",
    "add_lines",
    "as_log",
    "read_features",
    "read_log",
    "read_matrix",
    "read_table",
    "write_csv",
]
