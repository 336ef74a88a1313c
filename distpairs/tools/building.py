"""Builds an FPGA design: its source, its manifest, and its binary or the commands for that."""

import hashlib
import os
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import distpairs
from distpairs.backends.fpga import binaries, synthesis
from distpairs.backends.fpga.design import Design
from distpairs.base.errors import DistpairsError, InputError, warn
from distpairs.io.paths import replacing, require_replaceable, require_writable
from distpairs.tools.boards import Board


def build_binary(
    design: Design, board: Board | None, output: Path | None, only_print: bool
) -> None:
    """With no board, for the emulator."""
    vendor = _vendor(board, design) if board else "emulator"
    binary = output or Path(f"{design.name}{binaries.SUFFIXES[vendor]}")
    if binary.suffix != binaries.SUFFIXES[vendor]:
        raise InputError(
            f"the name of this binary must end in {binaries.SUFFIXES[vendor]}, not {binary}"
        )
    if os.pathsep in str(binary.resolve()):
        message = (
            f"{binaries.BINARIES_VARIABLE} cannot name a path with {os.pathsep!r}: move the binary"
        )
        warn(f"{message} and its manifest afterwards")

    source, target = design.source(vendor), board.name if board else "the emulator"
    parts = design.name, design.model_dump(), vendor, target, source.fingerprint
    manifest = binaries.Manifest(*parts, distpairs.__version__)
    _require_room(binary, manifest)
    _write(binary.with_suffix(".cl"), source.text.encode())
    _write(binaries.manifest_path(binary), manifest.as_json().encode())
    print(f"# wrote {binary.with_suffix('.cl').name!r} and its manifest")

    if board is None:
        _write(binary, synthesis.emulator_image(source))
    else:
        commands = synthesis.vendor_commands(
            source, binary, vendor, board.platform or "", board.flags
        )
        if only_print or not shutil.which(tool := commands[0][0]):
            print(shlex.join(["cd", str(binary.parent.resolve())]))
            print("\n".join(map(shlex.join, commands)))
            if only_print:
                return
            raise DistpairsError(
                f"{tool} is not on the PATH, so nothing was built: run those commands where it is. "
                "--print-commands asks for them alone"
            )
        synthesis.run_commands(commands, binary.parent)
        if not binary.is_file():
            raise DistpairsError(f"{commands[0][0]} ended without writing {binary}")
    digest = hashlib.sha256(binary.read_bytes()).hexdigest()
    _write(
        binaries.manifest_path(binary), replace(manifest, binary_sha256=digest).as_json().encode()
    )
    print(f"export {binaries.BINARIES_VARIABLE}={shlex.quote(str(binary.resolve()))}")


def _vendor(board: Board, design: Design) -> binaries.Vendor:
    if not (board.vendor and board.platform):
        raise InputError(f"{board.name} has no vendor and platform, so it serves only `predict`")
    if not board.holds(design):
        usage = ", ".join(
            f"{share:.0%} of its {what}" for what, share in board.usage(design).items()
        )
        warn(f"this build may not fit {board.name}: it takes about {usage}")
    return board.vendor


def _require_room(binary: Path, manifest: binaries.Manifest) -> None:
    """A binary can stand for hours of synthesis, and a source that is not ours for more."""
    source = binary.with_suffix(".cl")
    for path in (binary, source, binaries.manifest_path(binary)):
        require_writable(path)
    if binary.exists() and manifest.vendor != "emulator":
        raise InputError(f"{binary} is already there: delete it, or choose another name with -o")
    if binary.exists() and binaries.Manifest.of(binary).vendor != "emulator":
        raise InputError(f"{binary} is a board's binary: choose another name with -o")
    if source.exists() and not source.read_bytes().startswith(b"#define FINGERPRINT"):
        raise InputError(f"{source} was not written by distpairs: choose another name with -o")
    require_replaceable(binaries.manifest_path(binary), "a manifest", lambda s: b"fingerprint" in s)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
