"""NumPy for the modules that `--help` imports, which would wait half as long again for it.

They start with `from __future__ import annotations`, and use `np` only inside functions.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["np"]


class _ImportedOnUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("numpy"), name)


if TYPE_CHECKING:
    import numpy as np
else:
    np = _ImportedOnUse()
