"""The options of `distpairs stream`."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from distpairs.base.options import Flag, Several
from distpairs.jobs.options import JobOptions


class StreamOptions(JobOptions):
    """`objects` has the arrays of `memory-in` and the functions of `python`. The result has the
    frames of each `memory-out`, under its name.

    >>> pipeline = "memory-in name=frames ! average ! memory-out name=mean"
    >>> distpairs.stream(pipeline, objects={"frames": numpy.ones((50, 16, 64))})["mean"].shape
    (1, 16, 64)
    """

    example = (
        "distpairs stream read path=a.h5:/x ! fft ! power-spectrum ! write filename=b.h5:/y\n"
        "distpairs stream [read path=scan.tif, read path=darks.tif ! average, \\\n"
        "  read path=flats.tif ! average] ! flat-field-correct ! write filename=corrected.tif\n"
        "distpairs stream ring-in name=camera ! argmax ! ring-out name=feedback -o timings.h5"
    )

    needs_output = False  # frames go to the pipeline's own sinks

    pipeline: Annotated[Several[str], Flag("TASK", positional=True)] = Field(
        description="tasks as `task key=value ! task`, with `[a, b] ! task` for several inputs "
        "and `task ! [a, b]` for several outputs"
    )
    batch: Annotated[int | None, Flag("FRAMES")] = Field(
        None, ge=1, description="the most frames worked on at once (default: to suit the device)"
    )
    lanes: Annotated[int | None, Flag("N")] = Field(
        None,
        ge=1,
        le=256,
        description="batches in flight on each rank (default: its threads, or 3 on a GPU)",
    )
    alongside: Annotated[Several[str], Flag("PIPELINE")] = Field(
        default_factory=list,
        description="pipelines to run meanwhile in processes of their own, such as a simulated "
        "detector that fills a ring",
    )
    objects: Annotated[dict[str, Any], Flag(job_file_only=True)] = Field(
        default_factory=dict,
        exclude=True,
        description="arrays and functions, by the names that tasks use",
    )
    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> Self:
        if info.context is not None:
            self._folder = info.context["folder"]
        return self

    @property
    def folder(self) -> Path:
        """Where the relative paths of tasks start."""
        return self._folder

    def input_paths(self) -> list[Path]:
        return []  # to hash a stream would be to read it twice
