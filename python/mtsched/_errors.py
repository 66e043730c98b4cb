"""The package's exceptions."""


class RunError(RuntimeError):
    """The run could not be started or reached, or it ended before the call did."""


class TaskError(RuntimeError):
    """A task failed without raising an exception: it crashed, or exceeded a limit."""


class RemoteError(RuntimeError):
    """Stands in for an exception that could not be pickled."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a call: its traceback on the worker, as text."""
