"""From a command line to an exit status, alone or on every rank of an MPI job."""

import atexit
import gc
import io
import os
import sys
import time
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

import distpairs
from distpairs.cli import registry
from distpairs.errors import DistpairsError, InputError
from distpairs.ranks.world import World, launched_comm

PATIENCE_SECONDS = 10  # for the other ranks to meet the same error


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None and _wants_help(words):  # start and end sooner, with nothing to compute
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        gc.disable()
        atexit.register(gc.freeze)
    world, meeting = World(None), None
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Å and θ, in a batch job's ASCII locale
    try:
        world = World(launched_comm())
        meeting = None if world.comm is None else world.comm.Dup()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _dispatch(words, world)
        sys.stdout.flush()
    except (DistpairsError, MemoryError) as error:
        status = getattr(error, "exit_status", 1)
        together = meeting is None or _all_arrive(meeting)
        if world.rank == 0 or not together:
            cause = error if isinstance(error, DistpairsError) else f"out of memory. {error}"
            print(f"distpairs: {'error: ' * (status != 75)}{cause}", file=sys.stderr, flush=True)
        return status if together else _abort(world, status)
    except BrokenPipeError:  # as in `distpairs show ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return _abort(world, 130)
    except Exception:
        traceback.print_exc()
        return _abort(world, 1)
    return 0


def _dispatch(words: list[str], world: World) -> None:
    def say(text: str) -> None:
        if world.rank == 0:
            print(text.rstrip())

    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if words == ["--version"]:
        return say(f"distpairs {distpairs.__version__}")
    if (name := registry.named_by(words)) is None:
        if _wants_help(words):
            return say(registry.overview())
        raise InputError(f"{words[0]!r} is no command; there are {', '.join(registry.COMMANDS)}")

    from distpairs.cli.command import JobCommand
    from distpairs.cli.flags import help_text, read_flags

    command = registry.load(name)
    if _wants_help(words):
        return say(help_text(name, command.options, registry.COMMANDS[name], command.example))
    with world.together():
        values = read_flags(name, command.options, words[len(name.split()) :])
        options: Any = command.options.parse(values) if world.rank == 0 else None
    if isinstance(command, JobCommand):
        from distpairs.cli.launch import launch

        return launch(command, world.bcast(options), world)
    if command.collective:
        return command.main(world.bcast(options), world)
    with world.together():
        if world.rank == 0:
            command.main(options)
    return None


def _wants_help(words: list[str]) -> bool:
    return not words or "--help" in words or "-h" in words


def _show_warning(message: Warning | str, *origin: Any, **more: Any) -> None:
    print(f"distpairs: warning: {message}", file=sys.stderr, flush=True)


def _all_arrive(meeting: Any) -> bool:
    """Whether every rank has failed too. If not, some may be waiting for this one for ever."""
    request, deadline = meeting.Ibarrier(), time.monotonic() + PATIENCE_SECONDS
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def _abort(world: World, status: int) -> int:
    if world.size > 1:
        sys.stderr.flush()
        world.abort(status)
    return status
