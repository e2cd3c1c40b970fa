"""The failures that hpcgran reports in one message, and the exit status of each."""


class HpcgranError(Exception):
    """A failure whose message names its cause. Every rank raises it together."""

    exit_status = 1


class InputError(HpcgranError, ValueError):
    """A scene, file or option that cannot be used as given."""

    exit_status = 2


class OutputError(HpcgranError, OSError):
    """Results cannot be written. What was written before is whole."""


class Stopped(SystemExit):
    """A signal or the wall-time limit has stopped a run at a checkpoint. Every rank raises it together."""

    def __init__(self) -> None:
        super().__init__(75)


class SimulationError(HpcgranError, RuntimeError):
    """A run that cannot go on. Its checkpoints are kept."""
