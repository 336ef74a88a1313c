"""What a user of Python sees: help, signatures, the stub, results and progress."""

import doctest
import inspect
import io
import pickle
import pydoc
import sys

import numpy as np
import pytest
import stub

import distpairs
from distpairs.cli import main
from distpairs.engine import coordinator
from distpairs.jobs import progress
from distpairs.jobs.kinds import KINDS
from distpairs.jobs.progress import ProgressDisplay

FUNCTIONS = [name for name in KINDS if name != "count"]
POINTS = np.random.default_rng(0).random((300, 3))
XI = {"bins": "lin:0:0.4:5", "box": 1, "devices": "cpu"}


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def test_the_stub_is_current():
    assert stub.PATH.read_text(encoding="utf-8") == stub.stub(), "run `make format`"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_describes_every_option(name):
    function, fields = getattr(distpairs, name), KINDS[name].load("options").model_fields
    assert set(inspect.signature(function).parameters) == {*fields, "comm"}
    text = pydoc.render_doc(function)
    for key, field in fields.items():
        assert f"  {key}: " in text
        assert field.description in text


@pytest.mark.parametrize("name", [*FUNCTIONS, "Atoms", "export", "read_result"])
def test_the_example_in_help_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"numpy": np, "distpairs": distpairs}
    text = getattr(distpairs, name).__doc__
    ran = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, names, name, "", 0))
    assert ran.attempted
    assert not ran.failed


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("xi", "bins: str | Path | ArrayLike"),
        ("xi", "box: ArrayLike | None = None"),
        ("xi", "regions: str | int | None = None"),
        ("xi", "output: str | Path | None = None"),
        ("scatter", "radiation: Literal['xray', 'neutron', 'none'] = 'xray'"),
        ("fdtd", "sources: Sequence[Mapping[str, Any]] | None = None"),
    ],
)
def test_types_are_those_that_a_user_passes(name, shown):
    assert shown in map(str, inspect.signature(getattr(distpairs, name)).parameters.values())


def test_the_defaults_of_the_signature_may_be_passed():
    call = inspect.signature(distpairs.scatter).bind(shape="sphere:radius=5", points=100)
    plain = distpairs.scatter(**call.kwargs)
    call.apply_defaults()
    spelled_out = distpairs.scatter(*call.args, **call.kwargs)
    assert spelled_out.job == plain.job
    assert np.array_equal(spelled_out["intensity"], plain["intensity"])


def test_wrong_calls_are_named():
    with pytest.raises(distpairs.InputError, match="did you mean jackknife"):
        distpairs.xi(POINTS, jacknife=8, **XI)
    with pytest.raises(distpairs.InputError, match="field must be a file"):
        distpairs.smear(None, steps=0)
    with pytest.raises(TypeError, match="too many positional"):
        distpairs.xi(POINTS, POINTS, POINTS, **XI)
    with pytest.raises(TypeError, match=r"multiple values.*'data'"):
        distpairs.xi(POINTS, data=POINTS, **XI)


def test_a_function_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(distpairs.xi)) is distpairs.xi


def test_repr_is_a_few_lines():
    result = distpairs.Result(
        "xi", {"rr/a": [1], "rr/b": [2], "xi": np.eye(3)}, attributes={"n": 5}
    )
    assert repr(result) == "<Result of xi\n  datasets: xi[3, 3], rr/…\n  attributes: n>"
    many = {f"name{k}": np.zeros(900) for k in range(1000)}
    assert len(repr(distpairs.Result("xi", many, attributes=many))) < 800


def test_plot_is_the_figure_that_show_saves(tmp_path):
    figure = distpairs.xi(POINTS, output=tmp_path / "xi.h5", **XI).plot()
    figure.savefig(tmp_path / "own.png")
    assert main(["show", str(tmp_path / "xi.h5"), "--plot", str(tmp_path / "shown.png")]) == 0
    assert (tmp_path / "own.png").read_bytes() == (tmp_path / "shown.png").read_bytes()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None  # no window


@pytest.mark.parametrize("kind", ["smear", "of a later release"])
def test_a_result_without_a_plot_says_so(kind):
    with pytest.raises(distpairs.InputError, match=f"{kind} has no plot"):
        distpairs.Result(kind, {}).plot()


@pytest.mark.parametrize(
    ("stream", "after", "drawn"),
    [(Terminal, 0, True), (Notebook, 0, True), (io.StringIO, 0, False), (Terminal, 1e6, False)],
)
def test_only_a_long_call_that_is_watched_shows_progress(stream, after, drawn, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "BAR_AFTER_SECONDS", after)
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    monkeypatch.setattr(coordinator, "FEW_PAIRS", 0)
    distpairs.xi(POINTS, **XI)
    assert "% done" in sys.stderr.getvalue() if drawn else sys.stderr.getvalue() == ""


def test_many_short_steps_get_a_line_which_an_error_erases(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    clock = iter(np.arange(1000) / 100)
    with pytest.raises(KeyboardInterrupt), ProgressDisplay(clock=lambda: next(clock)) as show:
        for done in [0, 0.5, 1] * 100:
            show(done)
        raise KeyboardInterrupt
    *lines, last, rest = sys.stderr.getvalue().split("\r")
    assert 15 < len(lines) < 30  # ten a second
    assert lines[0] == "step 24, after 1 s"
    assert (last, rest) == (" " * len(lines[-1].rstrip()), "")


@pytest.mark.mpi(min_size=2)
def test_a_wrong_option_on_one_rank_is_raised_on_all():
    from mpi4py.MPI import COMM_WORLD as comm

    with pytest.raises(distpairs.InputError, match="seed"):
        distpairs.xi(POINTS, seed=-(comm.rank == 1), comm=comm, **XI)
