"""What makes a run repeatable wherever it runs: seeded global randomness, and one thread."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numba
import numpy as np
from threadpoolctl import threadpool_limits


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed all that other parties' code draws from unasked, and put it back afterwards.

    That includes the entropy of a NumPy generator made without a seed, which is how FrozenLake draws a map.
    """
    entropy = np.random.bit_generator
    torch = sys.modules.get("torch")
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        undo.callback(setattr, entropy, "randbits", vars(entropy)["randbits"])
        vars(entropy)["randbits"] = random.Random(f"entropy {seed}").getrandbits
        if torch:
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS, OpenMP, numba and torch to one thread. This library's own fits follow them."""
    torch = sys.modules.get("torch")
    with ExitStack() as undo:
        undo.callback(numba.set_num_threads, numba.get_num_threads())
        numba.set_num_threads(1)
        if torch:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        undo.enter_context(threadpool_limits(1))
        yield
