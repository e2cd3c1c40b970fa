"""Error handling for the commands: one message and the right exit status, however many ranks there are."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Callable, Iterator

from hpcgran_decomposition import World, launchers

from hpcgran.errors import HpcgranError


@contextlib.contextmanager
def reporting_errors() -> Iterator[bool]:
    """Turn an exception in the block into a message and an exit status. Yield whether this is the root rank.

    An expected error that every rank raises is printed once. An unexpected one gets a traceback. If not every rank is
    known to have failed, the whole MPI job is aborted, because the others would wait for ever.
    """
    world, launcher = World(), launchers.launcher()
    # Under a mismatched launcher every process is rank 0 of its own job, so the launcher's rank decides who prints.
    is_root = launcher[2] == 0 if launcher and launchers.mismatch() else world.rank == 0
    logging.basicConfig(format="hpcgran: %(message)s")
    try:
        yield is_root
    except Exception as error:
        expected = isinstance(error, HpcgranError | OSError | MemoryError)
        status = getattr(error, "exit_status", 1)
        on_all_ranks = expected and world.all_arrive()
        if not expected:
            traceback.print_exc()
        elif is_root or not on_all_ranks:
            print(f"hpcgran: {str(error) or 'out of memory'}", file=sys.stderr, flush=True)
        if world.size > 1 and not on_all_ranks:
            world.abort(status)
        raise SystemExit(status) from None


def on_root(action: Callable[[], object]) -> None:
    """Run `action` on rank 0 while the other ranks wait, and report any error that it raises. Collective."""
    with reporting_errors() as is_root:
        World().on_root(action if is_root else lambda: None, share=False)
