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
# Asked at every call, where os.environ would take a tenth of a small count's time.
_getenv = ctypes.PyDLL(None).getenv
_getenv.restype = ctypes.c_char_p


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


def call(function: str, *arguments: Any, returns: Any = None, folder: str = "pairs") -> Any:
    """A function of the library of that folder. It takes arrays and structs by their addresses,
    and whole numbers as 64 bits. The interpreter's lock is released meanwhile."""
    compiled = _function(folder, function, returns, _getenv(b"DISTPAIRS_SIMD"))
    return compiled(*map(_argument, arguments))


@cache
def _function(folder: str, name: str, returns: Any, setting: bytes | None) -> Any:
    compiled = library(folder, chosen_instruction_set())[name]
    compiled.restype = returns
    return compiled


def _argument(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(address(value))
    return ctypes.byref(value) if isinstance(value, ctypes.Structure) else ctypes.c_int64(value)


def address(array: Any) -> int:
    try:  # a third of the time that NumPy's own takes, for an array that is plain
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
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


def pointer(array: np.ndarray | None) -> ctypes.c_void_p:
    """An array as an argument of a C function; None is NULL. The caller keeps the array alive."""
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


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
    "u32": ctypes.c_uint32,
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
        enums = (re.findall(r"\w+", body) for body in re.findall(r"enum {(.*?)}", self._code, re.S))
        return next(names.index(name) for names in enums if name in names)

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
