import shlex

import pytest

from distpairs.backends.discovery import search
from distpairs.cli.entry import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISTPAIRS_FPGA_BINARIES", raising=False)


@pytest.fixture
def emulator(in_an_empty_folder):
    if not any(info.kind == "fpga" for info in search()[0]):
        pytest.skip("no FPGA emulator")


@pytest.fixture
def command(capsys):
    """Runs a command line, checks its status, and returns all that it printed."""

    def run(line, status=0):
        returned, printed = main(shlex.split(line)), "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run


@pytest.fixture
def use_build(emulator, command, monkeypatch):
    """Builds a design for the emulator, and makes it the only binary."""

    def build(flags):
        command(f"fpga build {flags} --board emulator -o design.aocx")
        monkeypatch.setenv("DISTPAIRS_FPGA_BINARIES", "design.aocx")

    return build
