import pytest

from distpairs.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def distpairs(capsys):
    """Runs a command line in this process, checks its status, and returns what it printed."""

    def run(line, status=0):
        ended = main(line.split())
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed.err if status else printed.out

    return run
