"""`distpairs fpga build`."""

import hashlib
import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

import distpairs
from distpairs.backends.fpga.binaries import (
    BINARIES_VARIABLE,
    SUFFIXES,
    Manifest,
    Vendor,
    manifest_path,
)
from distpairs.backends.fpga.design import Design
from distpairs.base.errors import DistpairsError, InputError, warn
from distpairs.base.options import Flag, Options
from distpairs.cli.flags import read_flags
from distpairs.cli.registry import Command
from distpairs.io.paths import replacing, require_writable
from distpairs.jobs.options import OutputPath
from distpairs.tools.boards import DESIGNS, Board, design_named, read_board, shipped_boards


class BuildOptions(Options):
    design: Annotated[str, Flag("DESIGN", positional=True)] = Field(
        description=f"one of {', '.join(DESIGNS)}. Its own flags, listed below, may follow"
    )
    board: str = Field(description=f"a board file, emulator, or {', '.join(shipped_boards())}")
    output: Annotated[OutputPath | None, Flag("BINARY", short="-o")] = Field(
        None, description="the .aocx or .xclbin; source and manifest go beside it"
    )
    print_commands: bool = Field(False, description="print the vendor's commands, and run none")
    flags: Annotated[list[str], Flag(leftover=True)] = Field(default_factory=list)


def build(options: BuildOptions) -> None:
    from distpairs.backends.fpga import synthesis

    kind = design_named(options.design)
    changes = read_flags("fpga build", kind, options.flags, overriding=True)
    board = None if options.board.lower() == "emulator" else read_board(options.board)
    design = board.design(kind, **changes) if board else kind.parse(changes)
    vendor = _vendor(board, design) if board else "emulator"
    binary = options.output or Path(f"{kind.name}{SUFFIXES[vendor]}")
    if binary.suffix != SUFFIXES[vendor]:
        raise InputError(f"the name of this binary must end in {SUFFIXES[vendor]}, not {binary}")
    if os.pathsep in str(binary.resolve()):
        message = f"{BINARIES_VARIABLE} cannot name a path with {os.pathsep!r}: move the binary"
        warn(f"{message} and its manifest afterwards")

    source, target = design.source(vendor), board.name if board else "the emulator"
    parts = kind.name, design.model_dump(), vendor, target, source.fingerprint
    manifest = Manifest(*parts, distpairs.__version__)
    _require_room(binary, manifest)
    _write(binary.with_suffix(".cl"), source.text.encode())
    _write(manifest_path(binary), manifest.as_json().encode())
    print(f"# wrote {binary.with_suffix('.cl').name!r} and its manifest")

    if board is None:
        _write(binary, synthesis.emulator_image(source))
    else:
        commands = synthesis.vendor_commands(
            source, binary, vendor, board.platform or "", board.flags
        )
        if options.print_commands or _is_missing(commands[0][0]):
            print(shlex.join(["cd", str(binary.parent.resolve())]))
            print("\n".join(map(shlex.join, commands)))
            return
        synthesis.run_commands(commands, binary.parent)
        if not binary.is_file():
            raise DistpairsError(f"{commands[0][0]} ended without writing {binary}")
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()
    _write(manifest_path(binary), replace(manifest, binary_sha256=digest).as_json().encode())
    print(f"export {BINARIES_VARIABLE}={shlex.quote(str(binary.resolve()))}")


def _vendor(board: Board, design: Design) -> Vendor:
    if not (board.vendor and board.platform):
        raise InputError(f"{board.name} has no vendor and platform, so it serves only `predict`")
    if not board.holds(design):
        usage = ", ".join(
            f"{share:.0%} of its {what}" for what, share in board.usage(design).items()
        )
        warn(f"this build may not fit {board.name}: it takes about {usage}")
    return board.vendor


def _require_room(binary: Path, manifest: Manifest) -> None:
    """A binary can stand for hours of synthesis, and a source that is not ours for more."""
    source = binary.with_suffix(".cl")
    for path in (binary, source, manifest_path(binary)):
        require_writable(path)
    if binary.exists() and manifest.vendor != "emulator":
        raise InputError(f"{binary} is already there: delete it, or choose another name with -o")
    if binary.exists() and Manifest.of(binary).vendor != "emulator":
        raise InputError(f"{binary} is a board's binary: choose another name with -o")
    if source.exists() and not source.read_bytes().startswith(b"#define FINGERPRINT"):
        raise InputError(f"{source} was not written by distpairs: choose another name with -o")


def _is_missing(tool: str) -> bool:
    if missing := shutil.which(tool) is None:
        warn(f"{tool} is not on the PATH, so nothing was built: run these commands where it is")
    return missing


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _design_flags() -> str:
    lines = []
    for name in DESIGNS:
        lines += ["", f"flags of {name} (a board file may change the defaults):"]
        for key, field in design_named(name).model_fields.items():
            flag, switch = key.replace("_", "-"), isinstance(field.default, bool)
            spelling = f"--[no-]{flag}" if switch else f"--{flag} {field.default}"
            lines.append(f"  {spelling:22}{field.description}")
    return "\n".join(lines)


COMMAND = Command(
    BuildOptions,
    build,
    example="distpairs fpga build distances --board alveo-u200 --units 4 --no-weights\n"
    "distpairs fpga build angles --board emulator -o angles.aocx\n" + _design_flags(),
)
