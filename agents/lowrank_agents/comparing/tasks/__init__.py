"""The kinds of problem that can be compared on: what is known about each, and how an agent is scored."""
