"""The base of every command's options. Flags, job-file keys and keywords all come from one model.

    class CountOptions(PairJobOptions):
        points: Annotated[InputPath, Flag(positional=True), Field(description="a table")]
        box: Annotated[Several[float] | None, Flag("SIDE")] = Field(None, description="...")

The field `q_max` is the flag `--q-max` and the key `q_max` or `q-max`. A list takes several values
after one flag, a bool is a switch, and a Literal lists its choices. `--help` imports the module
of a model, so that module imports nothing slow, such as SciPy or h5py.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from distpairs.errors import InputError
from distpairs.files.grids import Grid
from distpairs.files.paths import expand_home
from distpairs.pairs.precision import Precision

T = TypeVar("T")


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line, where that is not just `--its-name`."""

    metavar: str | None = None
    short: str | None = None
    positional: bool = False
    job_file_only: bool = False  # for nested tables
    leftover: bool = False  # a list of the words that no other field takes


def _located(path: Path, info: ValidationInfo) -> Path:
    """Paths in a job file are relative to that file, but not those of flags that override it."""
    if info.context is None or info.field_name in info.context["overrides"]:
        return expand_home(path)
    return info.context["folder"] / expand_home(path)


def _grid(value: Any, info: ValidationInfo, *, edges: bool) -> Grid:
    grid = value if isinstance(value, Grid) else Grid.parse(value, edges=edges)
    return Grid(_located(grid.source, info), edges) if isinstance(grid.source, Path) else grid


def _listed(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple) else [value]


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


InputPath = Annotated[Path, AfterValidator(_located)]  # its hash goes into the result
OutputPath = Annotated[Path, AfterValidator(_located)]  # for the field named `output`
Several = Annotated[list[T], BeforeValidator(_listed)]  # a list, or one value alone
Count = Annotated[int, Flag("N")]
Column = Annotated[str, Field(coerce_numbers_to_str=True)]  # for `Table.column`
_CommaList = Annotated[str, BeforeValidator(_joined)]
_spelled = PlainSerializer(Grid.spelling)
# KIND:FIRST:LAST:N for N bins, a file of edges, or a list of them. `.values()` gives the array.
BinEdges = Annotated[Grid, PlainValidator(lambda v, info: _grid(v, info, edges=True)), _spelled]
# [KIND:]FIRST:LAST:N for N values with both ends, a file whose first column has them, or a list.
QValues = Annotated[Grid, PlainValidator(lambda v, info: _grid(v, info, edges=False)), _spelled]


class Options(BaseModel):
    """Options of a command, or a nested table of them. A validator may raise InputError."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @classmethod
    def parse(
        cls, values: Mapping[str, Any], folder: Path = Path(), overrides: Mapping[str, Any] = {}
    ) -> Self:
        """The checked options, or an InputError. Relative paths of `values` start from `folder`."""
        kept = {key: value for key, value in values.items() if _plain(key) not in overrides}
        context = {"folder": folder, "overrides": overrides}
        try:
            return cls.model_validate({**kept, **overrides}, context=context)
        except ValidationError as error:
            raise InputError("; ".join(map(_complaint, error.errors()))) from None

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, values: Any) -> Any:
        """Take keys and choices in any letter case, and keys with - for _."""
        if not isinstance(values, Mapping):
            return values
        names = {_plain(name): name for name in cls.model_fields}
        respelled = {}
        for key, value in values.items():
            if (name := names.get(_plain(key))) is None:
                from difflib import get_close_matches

                near = get_close_matches(_plain(key), list(cls.model_fields), n=1)
                hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(names)}"
                raise InputError(f"unknown option {key!r}; {hint}")
            if name in respelled:
                raise InputError(f"{name} is given twice")
            spellings = {str(c).lower(): c for c in choices(cls.model_fields[name].annotation)}
            respelled[name] = spellings.get(value.lower(), value) if type(value) is str else value
        return respelled

    def input_paths(self) -> list[Path]:
        """Every path among the options but the output."""
        return list(_paths([value for name, value in self if name != "output"]))


class JobOptions(Options):
    """What every computing job takes."""

    # False for a job that writes `output` itself, in another format, or has none.
    writes_result: ClassVar[bool] = True
    # False for a job that is of use on the command line without its result.
    needs_output: ClassVar[bool] = True

    output: Annotated[OutputPath | None, Flag("OUT.h5", short="-o")] = Field(
        None, description="where the result goes"
    )
    devices: Annotated[_CommaList | None, Flag("KINDS")] = Field(
        None, description="any of cpu,cuda,opencl,fpga (default: the best there is)"
    )
    threads: Annotated[int | None, Flag("N")] = Field(
        None, ge=1, description="CPU threads for each rank (default: its share of the cores)"
    )
    bind: Annotated[_CommaList | None, Flag("MAP")] = Field(
        None, description="one device for each rank, such as cuda:0,cuda:1,cpu"
    )


class PairJobOptions(JobOptions):
    """What every job that counts pairs takes."""

    precision: Precision = Field(
        "exact", description="any but exact is faster, and may move a pair to the next bin"
    )
    checkpoint_every: Annotated[float, Flag("SECONDS")] = Field(
        300, gt=0, description="how often progress is saved; the same command resumes from it"
    )


def choices(annotation: Any) -> list[Any]:
    """The values of the Literals in a type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Grid):
        yield from _paths(value.source if isinstance(value.source, Path) else None)
    elif isinstance(value, list | tuple | BaseModel):  # a model yields (name, value)
        for item in value:
            yield from _paths(item)


def _complaint(error: Mapping[str, Any]) -> str:
    name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] == "missing":
        return f"{name} is required"
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    else:
        cause = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.80}"
    return f"{name}: {cause}" if name else cause
