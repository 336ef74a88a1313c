"""What a result records about its inputs and the software that made it."""

import hashlib
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread

from distpairs.io.paths import split_member

_LIBRARIES = "distpairs numpy scipy h5py mpi4py cupy pyopencl gemmi periodictable astropy pyarrow"
_LIBRARIES += " MDAnalysis"


class InputHashes:
    """Hashes files in the background, so that a large input does not delay its job."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._files = dict.fromkeys(split_member(path)[0] for path in paths)
        self._hashes: dict[str, str] = {}
        self._thread = Thread(target=self._hash, daemon=True)
        if self._files:
            self._thread.start()

    def wait(self) -> dict[str, str]:
        if self._files:
            self._thread.join()
        return self._hashes

    def _hash(self) -> None:
        for file in self._files:
            with suppress(OSError):  # the file's reader says what is wrong with it
                if file.is_file():
                    with file.open("rb") as stream:
                        self._hashes[str(file)] = hashlib.file_digest(stream, "sha256").hexdigest()


def library_versions() -> dict[str, str]:
    """The versions of Python and of the libraries that this process has used."""
    used = (name for name in _LIBRARIES.split() if name in sys.modules)
    return {"python": platform.python_version()} | {name: _version(name) for name in used}


@cache
def _version(name: str) -> str:
    return str(getattr(sys.modules[name], "__version__", "unknown"))
