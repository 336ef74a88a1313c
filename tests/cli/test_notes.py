"""A job's warnings are the notes of its result, and of what is made from that."""

import numpy as np
import pytest

import distpairs
from distpairs.base.errors import noting, warn
from distpairs.base.threads import Threads, in_background
from distpairs.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::distpairs.DistpairsWarning")


def test_notes_are_summarised_stored_shown_and_inherited(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abr"):
        rows = np.random.default_rng(seed).uniform([100, 0], [110, 10], (400, 2))
        np.savetxt(f"{name}.csv", [*rows, *[[np.nan] * 2] * (name == "a")], header="ra dec")

    def notes(line, output):
        assert main([*line.split(), "-o", output]) == 0
        kept, summary = distpairs.read_result(output).notes, capsys.readouterr().out
        assert main(["show", output]) == 0
        shown = capsys.readouterr().out
        assert all(f"note: {note}" in text for note in kept for text in (summary, shown))
        return kept

    flags = "--randoms r.csv --bins 0,1,2 --jackknife 6 --devices cpu"
    (note,) = notes(f"wtheta a.csv {flags}", "a.h5")
    assert "no position" in note
    assert notes(f"wtheta b.csv {flags}", "b.h5") == []
    inherited = f"of its source: {note}"
    assert notes("rebin a.h5 --factor 2", "c.h5") == [inherited]
    assert notes("rebin c.h5", "d.h5") == [inherited]
    assert inherited in notes("average b.h5 a.h5 --factor 2", "e.h5")
    assert inherited in notes(f"wtheta b.csv {flags} --reuse-rr a.h5", "f.h5")
    assert "given twice" in notes(f"wtheta b.csv --bins 0,9 {flags}", "g.h5")[0]
    assert distpairs.rebin(distpairs.read_result("a.h5")).notes == [inherited]


def test_a_note_goes_to_the_job_whose_thread_made_it():
    def job(name):
        with noting() as notes:
            shared.each(warn, [name, name])
            in_background(warn, f"{name} again").result()
        return notes

    with Threads(2) as shared, Threads(2) as jobs:
        assert jobs.each(job, "ab") == [["a", "a again"], ["b", "b again"]]
