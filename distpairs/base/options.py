"""The base of every command's options. Flags, job-file keys and keywords all come from one model.

    class CountOptions(PairJobOptions):
        points: Annotated[InputPath, Flag(positional=True), Field(description="a table")]
        box: Annotated[Several[float] | None, Flag("SIDE")] = Field(None, description="...")

The field `q_max` is the flag `--q-max` and the key `q_max` or `q-max`. A list takes several values
after one flag, a bool is a switch, and a Literal lists its choices. `--help` imports the module
of a model, so that module imports nothing slow, such as SciPy or h5py.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from distpairs.base.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line, where that is not just `--its-name`."""

    metavar: str | None = None
    short: str | None = None
    positional: bool = False
    job_file_only: bool = False  # for nested tables
    leftover: bool = False  # a list of the words that no other field takes


def _listed(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, list | tuple) else [value]


Several = Annotated[list[T], BeforeValidator(_listed)]  # a list, or one value alone


Count = Annotated[int, Flag("N")]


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


def choices(annotation: Any) -> list[Any]:
    """The values of the Literals in a type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def _complaint(error: Mapping[str, Any]) -> str:
    name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] == "missing":
        return f"{name} is required"
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
    else:
        cause = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.80}"
    return f"{name}: {cause}" if name else cause
