"""One message and the right exit status, however many ranks there are."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Callable, Iterator

from hpcgran_decomposition import World, launchers

from hpcgran.errors import HpcgranError


@contextlib.contextmanager
def reported() -> Iterator[bool]:
    """Yields whether this is rank 0."""
    world, started = World(), launchers.launcher()
    root = started[2] == 0 if started and launchers.mismatch() else world.rank == 0
    logging.basicConfig(format="hpcgran: %(message)s")
    try:
        yield root
    except Exception as error:
        expected = isinstance(error, HpcgranError | OSError | MemoryError)
        status = getattr(error, "exit_status", 1)
        together = expected and world.all_arrive()
        if not expected:
            traceback.print_exc()
        elif root or not together:
            print(f"hpcgran: {str(error) or 'out of memory'}", file=sys.stderr, flush=True)
        if world.size > 1 and not together:
            world.abort(status)
        raise SystemExit(status) from None


def on_root(action: Callable[[], object]) -> None:
    """For work that does not divide among ranks."""
    with reported() as root:
        World().on_root(action if root else lambda: None, share=False)
