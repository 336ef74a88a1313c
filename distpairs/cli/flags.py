"""Turns a model of options into flags. The values stay text: the model checks them."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from distpairs.base.errors import InputError
from distpairs.base.options import Options, choices, flag_of
from distpairs.jobs.options import JobOptions, PairJobOptions


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            add_help=False,
            allow_abbrev=False,  # or a new flag could break an old script
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **settings,
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # -1e3 and -1:2:3 are values too

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def read_flags(
    name: str, model: type[Options], words: Sequence[str], *, overriding: bool = False
) -> dict[str, Any]:
    """The values on a command line, by field. One that overrides a job file needs no value."""
    parser = _parser(name, model, overriding)
    leftover = [key for key, field in model.model_fields.items() if flag_of(field).leftover]
    if leftover:
        known, others = parser.parse_known_args(words)
        return vars(known) | {leftover[0]: others}
    parse = parser.parse_args if "--" in words else parser.parse_intermixed_args
    return {key: value for key, value in vars(parse(words)).items() if value not in (None, [])}


def help_text(name: str, model: type[Options], description: str, example: str) -> str:
    parser = _parser(name, model, overriding=False)
    parser.description = f"{description}."
    parser.epilog = "examples:\n" + "\n".join(f"  {line}" for line in example.splitlines())
    return parser.format_help()


def _parser(name: str, model: type[Options], overriding: bool) -> _Parser:
    parser = _Parser(prog=f"distpairs {name}")
    common = parser.add_argument_group("running")
    shared = PairJobOptions.model_fields if issubclass(model, JobOptions) else {}
    for key, field in sorted(model.model_fields.items(), key=lambda item: item[0] in shared):
        flag = flag_of(field)
        if flag.job_file_only or flag.leftover or (flag.positional and overriding):
            continue
        settings: dict[str, Any] = {"help": _help(field), "metavar": flag.metavar or key.upper()}
        several = _includes(field.annotation, list) or _includes(field.annotation, tuple)
        if allowed := choices(field.annotation):
            settings["metavar"] = flag.metavar or "|".join(map(str, allowed))
        if flag.positional:
            nargs = ("+" if several else None) if field.is_required() else "*" if several else "?"
            parser.add_argument(key, nargs=nargs, default=None, **settings)
            continue
        if _includes(field.annotation, bool):
            switch = "store_true" if field.default is False else argparse.BooleanOptionalAction
            settings = {"help": settings["help"], "action": switch}
        elif several:
            settings |= {"nargs": "+", "action": "extend"}
        (common if key in shared else parser).add_argument(
            *filter(None, [flag.short, f"--{key.replace('_', '-')}"]),
            dest=key,
            required=field.is_required() and not overriding,
            **settings,
        )
    return parser


def _help(field: FieldInfo) -> str:
    text = field.description or ""
    if isinstance(field.default, str | int | float) and field.default is not False:
        text += "" if "default" in text else f" (default: {field.default})"
    return text.replace("%", "%%")


def _includes(annotation: Any, kind: type) -> bool:
    inner = any(_includes(argument, kind) for argument in get_args(annotation))
    return inner or kind in (annotation, get_origin(annotation))
