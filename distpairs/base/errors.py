"""The failures that a user is told about in one line, such as a library that is missing."""

import warnings
from importlib import import_module
from types import ModuleType


class DistpairsError(Exception):
    """A failure whose message says all that the user needs."""

    exit_status = 1


class InputError(DistpairsError, ValueError):
    """The input or the options are wrong."""

    exit_status = 2


class DeviceError(DistpairsError, RuntimeError):
    """A device failed while it worked."""


class Interrupted(DistpairsError):
    """A signal stopped the job, and the same command resumes it."""

    exit_status = 75  # EX_TEMPFAIL


class Unsaved(Interrupted):
    """A signal stopped the job, and what it had counted is lost."""

    exit_status = 1


class DistpairsWarning(UserWarning):
    """The job goes on, but its result or its speed may not be what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, DistpairsWarning, stacklevel=3)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module, or say how to install it. `purpose` is such as "reading FITS"."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}. Install it with: pip install 'distpairs[{extra}]'"
        ) from None
