"""Libraries that only some jobs need."""

from importlib import import_module
from types import ModuleType

from distpairs.base.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module, or say how to install it. `purpose` is such as "reading FITS"."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}. Install it with: pip install 'distpairs[{extra}]'"
        ) from None
