"""Comparing agents. One run goes through these modules, from the call to the folder:

``compare`` checks the request with ``problems`` and ``registry``, and hands its ``runs`` to ``workers``.
Each is scored by ``tasks`` or ``exact``, and saved in the ``folder``. All of them make a ``comparison``.
"""
