"""The arithmetics that a plan can be counted in. docs/conventions.md defines them."""

from typing import Literal

Precision = Literal["exact", "single", "u16"]
