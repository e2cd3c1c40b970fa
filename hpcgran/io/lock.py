"""Keeps two jobs from writing one folder. It is used on rank 0 alone."""

import errno
import fcntl
import uuid
from typing import IO

from hpcgran.errors import InputError

from .layout import FolderLayout


class FolderLock:
    """A lock that the system drops when its process ends, however it ends; and a token in the locked file.

    Where a file system has no locks, or only locks local to one machine, a second job gets in. It leaves its own
    token, and the first job stops before it writes again.
    """

    def __init__(self, layout: FolderLayout) -> None:
        self._layout = layout
        self._file: IO[str] | None = None
        self._token: str | None = None

    def take(self) -> None:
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
        """Become the job that writes here. The file is changed in place, which needs no free space."""
        self._token = uuid.uuid4().hex
        with self._layout.lock.open("r+") as file:
            file.write(self._token)

    def check(self) -> None:
        if self._token and self._layout.lock.read_text() != self._token:
            raise InputError(f"{self._layout.name}: another job has written here since; resume from it afresh")

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
