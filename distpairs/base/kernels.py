"""The kernels' files: C libraries in the best build that runs here, and sources to compile."""

import ctypes
import math
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distpairs.base.errors import DistpairsError, InputError

PACKAGE = Path(__file__).resolve().parents[1]
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_DEFINITION = re.compile(r"^(\w+) (\w+)\(([^{};]*)\)(?: {|;)", re.MULTILINE)  # not static
# Asked at every call, where os.environ would take a tenth of a small count's time.
_getenv = ctypes.PyDLL(None).getenv
_getenv.restype = ctypes.c_char_p
_start_of = (ctypes.c_char * 0).from_buffer


@cache
def library(name: str, instruction_set: str) -> ctypes.CDLL:
    """The library built from the C files in the folder of this name under kernels/."""
    path = PACKAGE / "lib" / f"{name}-{instruction_set}.so"
    if not path.is_file():
        raise DistpairsError(
            f"{path} is not built. In a checkout, run `pip install -e .`; to use an installed "
            "distpairs, start Python outside the checkout."
        )
    return ctypes.CDLL(str(path))


def call(name: str, *arguments: Any) -> Any:
    """A C function under kernels/, with the types of its definition there.

    For a pointer it takes an array, a struct, an address or None. The interpreter's lock is
    released meanwhile.
    """
    compiled, pointers = _function(name, _getenv(b"DISTPAIRS_SIMD"))
    given = list(arguments)
    for place, dtypes in pointers:
        if isinstance(value := given[place], np.ndarray):
            if dtypes and not (value.dtype in dtypes and value.flags.c_contiguous):
                raise TypeError(f"{name} takes a contiguous array of {dtypes[0]} there")
            given[place] = address(value)
        elif isinstance(value, ctypes.Structure):
            given[place] = ctypes.addressof(value)
    return compiled(*given)


def function(name: str) -> Any:
    """What `call` calls. It takes addresses for pointers."""
    return _function(name, _getenv(b"DISTPAIRS_SIMD"))[0]


@cache
def _function(name: str, setting: bytes | None) -> tuple[Any, list[tuple[int, list[np.dtype]]]]:
    """With the places of its pointers, and the types of any numbers that they point to."""
    folder, returned, parameters = _definitions()[name]
    compiled, types, pointers = library(folder, chosen_instruction_set())[name], [], []
    for place, parameter in enumerate(parameters):
        of: Any = _C_TYPES.get(parameter.replace("const ", "").split()[0])
        types.append(ctypes.c_void_p if "*" in parameter else of)
        if "*" in parameter:
            kinds = "" if of is None else "iu" if (own := np.dtype(of).kind) in "iu" else own
            pointers.append((place, [np.dtype(f"{kind}{ctypes.sizeof(of)}") for kind in kinds]))
    compiled.argtypes, compiled.restype = types, _C_TYPES.get(returned)
    return compiled, pointers


@cache
def _definitions() -> dict[str, tuple[str, str, list[str]]]:
    """Each exported function's library, the type that it returns, and its parameters."""
    found = {}
    for path in (root := shipped("kernels")).rglob("*.c"):
        folder = path.relative_to(root).as_posix().removeprefix("companions/").partition("/")[0]
        for returned, name, listed in _DEFINITION.findall(path.read_text(encoding="utf-8")):
            found[name] = folder, returned, listed.split(",") * (listed != "void")
    return found


def address(array: Any) -> int:
    try:  # a third of the time that NumPy's own takes, for an array that is plain
        return ctypes.addressof(_start_of(array))
    except (TypeError, ValueError, BufferError):
        return array.ctypes.data


@cache
def instruction_sets() -> list[str]:
    """The builds that this processor runs, best first."""
    probe = library("dialect", "portable")
    return [name for name in ("avx512", "avx2", "neon") if probe[f"runs_{name}"]()] + ["portable"]


def chosen_instruction_set() -> str:
    """The best build, unless DISTPAIRS_SIMD names another."""
    available = instruction_sets()
    chosen = os.environ.get("DISTPAIRS_SIMD", "").lower() or available[0]
    if chosen not in available:
        raise InputError(f"DISTPAIRS_SIMD is {chosen!r}; this CPU runs {', '.join(available)}")
    return chosen


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line, as the widest vectors need."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(nbytes + 64, np.uint8)
    return room[-address(room) % 64 :][:nbytes].view(dtype).reshape(shape)


def shipped(folder: str) -> Path:
    """`kernels` or `configs`: inside the package once installed, beside it in a checkout."""
    installed = PACKAGE / folder
    return installed if installed.is_dir() else PACKAGE.parent / folder


def kernel_source(path: str, defines: Mapping[str, int]) -> str:
    """The file `kernels/<path>` with its headers inlined, so that compilers' cache keys cover them.

    Defines are integers, so that no user's text can become code.
    """
    seen: set[str] = set()

    def inlined(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        if name == "dialect/fpga.h":  # it takes the place of the other dialects
            seen.add("dialect/dialect.h")
        text = (shipped("kernels") / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return _INCLUDE.sub(lambda include: inlined(include[1]), text)

    lines = [f"#define {name} {int(value)}\n" for name, value in defines.items()]
    return "".join(lines) + inlined(path)


_C_TYPES: dict[str, Any] = {
    **dict.fromkeys(["i32", "int"], ctypes.c_int32),
    **dict.fromkeys(["i64", "long"], ctypes.c_int64),
    "bool": ctypes.c_bool,
    "uint16_t": ctypes.c_uint16,
    "u32": ctypes.c_uint32,
    "u64": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


class Header:
    """The constants and structs of a header under kernels/, which are declared only there."""

    def __init__(self, path: str) -> None:
        self._code = re.sub(r"//.*", "", kernel_source(path, {}))

    def constant(self, name: str) -> int:
        """A whole number, from a #define or an enum."""
        if defined := re.search(rf"#define {name} +(\w+)\s*\n", self._code):
            return int(defined[1], 0)
        return len(self.names_before(name))

    def names_before(self, name: str) -> list[str]:
        """In its enum, and in lower case."""
        for body in re.findall(r"enum {(.*?)}", self._code, re.S):
            if name in (names := re.findall(r"\w+", body)):
                return [earlier.lower() for earlier in names[: names.index(name)]]
        raise KeyError(f"no enum of the kernels has {name}")

    def struct(self, name: str) -> Any:
        """As a ctypes class, of which NumPy can make a dtype if it holds no pointer."""
        (body,) = re.findall(rf"typedef struct {{([^{{}}]*)}} {name};", self._code)
        fields = []
        for statement in re.sub(r"\b(GLOBAL|const)\b", "", body).split(";")[:-1]:
            of, declarators = statement.split(maxsplit=1)
            for declarator in declarators.split(","):
                field, *lengths = re.findall(r"\w+", declarator)
                kind = ctypes.c_void_p if "*" in declarator else _C_TYPES.get(of) or self.struct(of)
                for length in reversed(lengths):
                    kind *= int(length) if length.isdigit() else self.constant(length)
                fields.append((field, kind))
        return _struct_class(name, tuple(fields))


@cache
def _struct_class(name: str, fields: tuple[tuple[str, Any], ...]) -> type:
    return type(name, (ctypes.Structure,), {"_fields_": fields})
