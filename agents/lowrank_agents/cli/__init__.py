"""The ``lowrank`` command: one file a subcommand, each a thin call of the Python interface."""
