"""From a user's file to a report: the functions behind ``estimate``, ``suggest`` and ``plan``."""
