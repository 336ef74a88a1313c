"""The releases' names, signatures, flags and keywords all remain. Additions are free.

Each release's file lists what it added. A command's `line` leads to a missing folder, and so stops
once its options are accepted. Each option is added to it in turn, `with` any that it needs.
"""

import inspect
import json
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import distpairs
from distpairs.cli import main


def merged(old, new):
    """Lists, such as a signature, are the later release's."""
    if not isinstance(old, dict):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


RELEASES = [
    json.loads(Path(__file__).with_name(f"interface-{commit}.json").read_text())
    for commit in ("115b009", "767ba2e")
]
INTERFACE = merged(*RELEASES) | {"names": [name for one in RELEASES for name in one["names"]]}
COMMANDS = INTERFACE["commands"]
FUNCTIONS = [name for name in COMMANDS if name in INTERFACE["names"]]
JOBS = ["count", *(name for name in FUNCTIONS if "devices" in COMMANDS[name]["options"])]
STOPPED = r"cannot (read|write) \S*nowhere"

pytestmark = pytest.mark.usefixtures("among_inputs")


def uses(name):
    """The command's options, with each value of each option in turn."""
    line = COMMANDS[name]["line"]
    for key, option in COMMANDS[name]["options"].items():
        for value in option.get("choices", [option.get("example", line.get(key))]):
            values = line | option.get("with", {}) | {key: value}
            yield {key: value for key, value in values.items() if value is not None}


def words(name, values, spelling):
    positionals, flags = [], []
    for key, option in COMMANDS[name]["options"].items():
        if key not in values:
            continue
        value = values[key]
        given = list(map(str, value if isinstance(value, list) else [value]))
        if "position" in option:
            positionals += given
        elif key == "mean_separation" and value == "weighted":
            flags.append("--mean-separation=weighted")
        elif isinstance(value, bool):
            flags.append(option["flags"][0].replace("--", "--" if value else "--no-"))
        elif "flags" in option:
            flags += [option["flags"][spelling], *given]
    return [*name.split(), *positionals, *flags]


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def test_names():
    assert set(dir(distpairs)) >= set(INTERFACE["names"])
    assert all(getattr(distpairs, name) for name in INTERFACE["names"])
    assert issubclass(distpairs.InputError, distpairs.DistpairsError)
    assert issubclass(distpairs.InputError, ValueError)
    assert issubclass(distpairs.DistpairsWarning, UserWarning)


def test_attributes(tmp_path):
    ring = tmp_path / "ring"
    with distpairs.RingWriter(ring, (1, 1), "f4") as writer, distpairs.RingReader(ring) as reader:
        instances = {
            "PairCounts": distpairs.count_pairs(np.eye(3), edges=[0, 1], devices="cpu"),
            "PairCounter": distpairs.PairCounter(np.eye(3), devices="cpu"),
            "LiveCounts": distpairs.LiveCounts(np.eye(3), edges=[0, 1]),
            "Atoms": distpairs.Atoms(np.eye(3), "C"),
            "Result": distpairs.Result("count", {}),
            "RingWriter": writer,
            "RingReader": reader,
            "DistpairsError": distpairs.DistpairsError("why"),
            "InputError": distpairs.InputError("why"),
        }
        for name, attributes in (item for one in RELEASES for item in one["attributes"].items()):
            assert isinstance(instances[name], getattr(distpairs, name))
            assert not [lost for lost in attributes if not hasattr(instances[name], lost)], name
        instances["PairCounter"].close()


@pytest.mark.parametrize("name", INTERFACE["signatures"])
def test_signatures(name):
    parameters = dict(inspect.signature(attrgetter(name)(distpairs)).parameters)
    parameters.pop("self", None)
    order = list(parameters)
    for place, old in enumerate(INTERFACE["signatures"][name]):
        new = parameters.pop(old["name"])
        assert new.kind.name in (old["kind"], "POSITIONAL_OR_KEYWORD")
        assert old["kind"] == "KEYWORD_ONLY" or order[place] == new.name
        assert "default" not in old or new.default == old["default"]
        assert "optional" not in old or new.default is not new.empty
    for added in parameters.values():
        assert added.default is not added.empty or added.kind.name.startswith("VAR_")


@pytest.mark.parametrize("name", COMMANDS)
def test_flags(name, capsys):
    lines = {tuple(words(name, use, spelling)) for use in uses(name) for spelling in (0, -1)}
    for line in sorted(lines):
        status, error = main(line), capsys.readouterr().err
        assert status == 0 or re.search(STOPPED, error), f"{line}: {error}"


@pytest.mark.parametrize("name", JOBS)
def test_keys_of_job_files(name, capsys):
    for use in uses(name):
        keys = (f"{key} = {as_toml(value)}\n" for key, value in ({"kind": name} | use).items())
        Path("job.toml").write_text("".join(keys))
        assert main(["run", "job.toml"]) == 2
        assert re.search(STOPPED, capsys.readouterr().err), use


@pytest.mark.parametrize("name", JOBS[1:])
def test_keywords(name):
    for use in uses(name):
        with pytest.raises(distpairs.InputError, match=STOPPED):
            getattr(distpairs, name)(**use)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_gives_the_flags_with_their_defaults(name, command):
    entries = re.split(r"\n +(?=-)", command(f"{name} --help"))
    for option in COMMANDS[name]["options"].values():
        if "flags" in option:
            flag, default = option["flags"][-1], option.get("default")
            pattern = rf"(-\w.*, )?--(\[no-\])?{flag[2:]}(\s|,|$)"
            found = "".join(entry for entry in entries if re.match(pattern, entry))
            assert found, flag
            if type(default) in (str, int, float):
                assert re.search(rf"(default:\s+|{flag} ){default}\b", found), flag


@pytest.mark.parametrize("name", COMMANDS)
def test_a_lost_flag_would_not_pass_for_accepted(name, capsys):
    assert main([*words(name, COMMANDS[name]["line"], 0), "--lost"]) == 2
    error = capsys.readouterr().err
    assert not re.search(STOPPED, error)
