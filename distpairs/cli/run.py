"""`distpairs run`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from distpairs.cli import registry
from distpairs.cli.command import Command, JobCommand
from distpairs.cli.flags import read_flags
from distpairs.errors import InputError
from distpairs.options import Flag, InputPath, JobOptions, PairJobOptions
from distpairs.ranks.world import World


class RunOptions(PairJobOptions):
    job: Annotated[InputPath, Flag("JOB.toml", positional=True)] = Field(
        description="a job file. Any flag of the job's kind may follow it, and overrides it. "
        "With no output in either, the result is JOB.h5 in the current folder"
    )
    precision: Annotated[Any, Flag("NAME")] = Field(None, description="one of the job's kind")
    flags: Annotated[list[str], Flag(leftover=True)] = Field(default_factory=list)


def run(options: RunOptions, world: World) -> None:
    from distpairs.cli.launch import launch

    with world.together():
        given = options.model_dump(exclude_unset=True, exclude={"job", "flags"})
        loaded = load_job(options.job, options.flags, given) if world.rank == 0 else None
    kind, job = world.bcast(loaded)
    launch(job_command(kind), job, world)


def load_job(path: Path, flags: list[str], given: dict[str, Any]) -> tuple[str, JobOptions]:
    """The job's kind and options. `flags`, and the values `given`, override the file."""
    from distpairs.files.job_files import read_job_file

    kind, values = read_job_file(path)
    model = job_command(kind).options
    overrides = given | read_flags(kind, model, flags, overriding=True)
    if model.writes_result and "output" not in map(str.lower, values):
        overrides.setdefault("output", Path(path.name.removesuffix(".gz")).stem + ".h5")
    try:
        job = model.parse(values, path.parent, overrides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if job.output is not None and job.output.exists() and job.output.samefile(path):
        raise InputError(f"the output would overwrite the job file {path}")
    return kind, job


def job_command(kind: str) -> JobCommand:
    if kind in registry.COMMANDS and isinstance(command := registry.load(kind), JobCommand):
        return command
    kinds = [name for name in registry.COMMANDS if isinstance(registry.load(name), JobCommand)]
    raise InputError(f"the kind of a job is one of {', '.join(kinds)}, not {kind!r}")


COMMAND = Command(
    RunOptions,
    run,
    example="distpairs run core-shell.toml\n"
    "mpiexec -n 4 distpairs run job.toml --devices cpu,cuda -o result.h5",
    collective=True,
    launches=True,
)
