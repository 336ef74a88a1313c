"""Job files: TOML with a `kind`, and the options of that kind."""

import re
import tomllib
from pathlib import Path
from typing import Any

from distpairs.base.errors import InputError
from distpairs.io.paths import open_text, reading, require_file, require_text

FORMAT_VERSION = 1
MAX_CHARACTERS = 16_000_000


def read_job_file(path: Path) -> tuple[str, dict[str, Any]]:
    """The job's kind, and its options, which are not checked yet."""
    with reading(path):
        require_file(path)
        with open_text(path) as stream:
            text = stream.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"{path} is too large: a job file holds at most {MAX_CHARACTERS:,} characters. "
                "Keep points and edges in files of their own"
            )
        require_text(path, text)
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML in UTF-8: {error}{_line_at_fault(text, error)}"
        ) from None

    def take(name: str, default: Any) -> Any:
        keys = [key for key in values if key.lower().replace("-", "_") == name]
        return values.pop(keys[0]) if keys else default

    if (version := take("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version!r}, and this distpairs reads {FORMAT_VERSION}"
        )
    if not isinstance(kind := take("kind", None), str):
        raise InputError(f'{path} must say what job it is, in a first line such as kind = "count"')
    return kind.lower(), values


def _line_at_fault(text: str, error: Exception) -> str:
    """Bytes that are not UTF-8 show in it as \\xNN."""
    if (place := re.search(r"at line (\d+)", str(error))) is None:
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    hint = ". In a path, write / for \\" if re.search(r"\\(?!x[89a-f][0-9a-f])", line) else ""
    return f": {line:.80}{hint}"
