"""The lock that keeps two jobs from writing to one folder. Only rank 0 uses it."""

import errno
import fcntl
import uuid
from typing import IO

from hpcgran.errors import InputError

from .layout import FolderLayout


class FolderLock:
    """A file lock, which the system drops however its process ends, together with a token in the locked file.

    Where a file system has no locks, or only locks that are local to one node, a second job gets in. It writes its own
    token, and the first job sees that and stops before it writes again.
    """

    def __init__(self, layout: FolderLayout) -> None:
        self._layout = layout
        self._file: IO[str] | None = None
        self._token: str | None = None

    def take(self) -> None:
        """Take the file lock, unless this object has it already. Raise InputError if another job holds it."""
        if self._file:
            return
        self.check()
        file = self._layout.lock.open("a")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                file.close()
                raise InputError(f"{self._layout.name}: another job is writing here; wait for it to end") from None
        self._file = file

    def claim(self) -> None:
        """Write a new token, to mark this job as the writer. It is written in place, which needs no free space."""
        self._token = uuid.uuid4().hex
        with self._layout.lock.open("r+") as file:
            file.write(self._token)

    def check(self) -> None:
        """Raise InputError if another job has claimed the folder since this one did."""
        if self._token and self._layout.lock.read_text() != self._token:
            raise InputError(f"{self._layout.name}: another job has written here since; resume from it afresh")

    def release(self) -> None:
        """Drop the file lock, if this object has it."""
        if self._file:
            self._file.close()
            self._file = None
