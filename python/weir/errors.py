"""Weir's exceptions. A message names the node, and the line of Python or the file that made it."""


class Error(Exception):
    """Any failure that Weir reports."""


class CancelledError(Error):
    """The work was stopped."""


class InvalidArgumentError(Error, ValueError):
    """A graph, a feed or a file is not as it must be."""


class DeadlineExceededError(Error, TimeoutError):
    """The call's timeout passed."""


class NotFoundError(Error, LookupError):
    """There is no such tensor, variable or file."""


class ResourceExhaustedError(Error, MemoryError):
    """It needs more than the machine, or the session's limits, allow."""


class FailedPreconditionError(Error):
    """Something else has to happen first."""


class UnimplementedError(Error, NotImplementedError):
    """Weir lacks the op, the dtype or the format."""


class InternalError(Error):
    """A fault of Weir's own."""


class UnavailableError(Error):
    """A device, or a library for it, is missing."""


class DataLossError(Error):
    """A file is damaged."""


# By the numbers of weir::StatusCode.
_BY_CODE: dict[int, type[Error]] = {
    1: CancelledError,
    3: InvalidArgumentError,
    4: DeadlineExceededError,
    5: NotFoundError,
    8: ResourceExhaustedError,
    9: FailedPreconditionError,
    12: UnimplementedError,
    13: InternalError,
    14: UnavailableError,
    15: DataLossError,
}
