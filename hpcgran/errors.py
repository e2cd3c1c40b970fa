"""The errors that hpcgran reports in one message, without a traceback, and the exit status of each."""


class HpcgranError(Exception):
    """The base class of the errors whose message names their cause. All ranks raise such an error together."""

    exit_status = 1


class InputError(HpcgranError, ValueError):
    """A scene, file or option cannot be used as it was given."""

    exit_status = 2


class OutputError(HpcgranError, OSError):
    """The results cannot be written. The files that were written before are complete."""


class Stopped(SystemExit):
    """A signal or the wall-time limit has stopped a run at a checkpoint. All ranks raise this together.

    The exit status is 75 (EX_TEMPFAIL), which tells a job script that the run can be resumed.
    """

    def __init__(self) -> None:
        super().__init__(75)


class SimulationError(HpcgranError, RuntimeError):
    """A run cannot continue. Its checkpoints are kept."""
