"""What users of the releases have stored and written, which every later commit must honour.

The files in results/ and checkpoints/ were written by commits 115b009 and 767ba2e, from jobs/ and
inputs.py. They are never regenerated: if a test here fails, mend the code or add a migration. The
tests use only the public names and the command line.
"""

import shutil
from pathlib import Path

import pytest
from released.inputs import write_inputs

from distpairs.cli import main


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    write_inputs(folder)
    return shutil.copytree(Path(__file__).with_name("jobs"), folder, dirs_exist_ok=True)


@pytest.fixture
def among_inputs(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path, dirs_exist_ok=True))


@pytest.fixture
def command(capsys):
    """Runs a command line that must succeed, and returns what it printed."""

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run
