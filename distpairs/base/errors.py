"""What a user is told in one line: a failure, or a note on a job that goes on."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType

INHERITED = "of its source: "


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


_NOTES: ContextVar[tuple[list[str], bool] | None] = ContextVar("notes", default=None)


def warn(message: str) -> None:
    """Tell the user now, and keep it as a note in the result that is being made."""
    notes, quiet = _NOTES.get() or ([], False)
    if message not in notes:
        notes.append(message)
    if not quiet:
        warnings.warn(message, DistpairsWarning, stacklevel=3)


def inherit(earlier: Iterable[str]) -> None:
    """Keep the notes of a result from which another is being made."""
    notes, _ = _NOTES.get() or ([], False)
    marked = (INHERITED + note.removeprefix(INHERITED) for note in earlier)
    notes[:] = dict.fromkeys([*notes, *marked])


@contextmanager
def noting(quiet: bool = False, so_far: bool = False) -> Iterator[list[str]]:
    """The notes of this block, which no block around it gets. `quiet` ones are not warned of.

    With `so_far`, they start with those of the block around it.
    """
    notes = list(around[0]) if so_far and (around := _NOTES.get()) else []
    token = _NOTES.set((notes, quiet))
    try:
        yield notes
    finally:
        _NOTES.reset(token)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module, or say how to install it. `purpose` is such as "reading FITS"."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}. Install it with: pip install 'distpairs[{extra}]'"
        ) from None
