"""Reads a kernel's source with its headers inlined, so that compilers' cache keys cover them."""

import re
from collections.abc import Mapping

from distpairs.resources import shipped

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def kernel_source(path: str, defines: Mapping[str, int]) -> str:
    """The file `kernels/<path>`. Defines are integers, so that no user's text can become code."""
    seen: set[str] = set()

    def inlined(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (shipped("kernels") / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return _INCLUDE.sub(lambda include: inlined(include[1]), text)

    lines = [f"#define {name} {int(value)}\n" for name, value in defines.items()]
    return "".join(lines) + inlined(path)
