"""From a pipeline's text to its graph, all of which is checked before any frame flows.

The syntax is UFO's: `task key=value ! task`, with `[a, b] ! task` for several inputs. One thing is
added: `task ! [a, b]` ends a pipeline in branches that each get every frame.
"""

import os
import re
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from distpairs.base.errors import DistpairsError, InputError
from distpairs.companions.stream.frames import Feed, Layout
from distpairs.companions.stream.task import (
    Filter,
    Reduction,
    Setting,
    Sink,
    Source,
    Task,
    task_class,
)
from distpairs.io.paths import files_behind, split_member

DEEPEST = 32
_TOKEN = re.compile(
    r"""\s+ | \#.* | \\\n
    | (?P<mark>[!,\[\]])
    | (?P<key>[\w-]+) = (?:
        "(?P<double>(?:[^"]|"")*)" | '(?P<single>[^']*)'
        | (?P<bare>(?:\[[^\]\s]*\]|[^\s!,\[\]"'])+)  # a glob has brackets
      )
    | (?P<name>[\w-]+) (?=[\s!,\[\]]|$)""",
    re.VERBOSE,
)

MOST_VALUES = 2**31 - 2**12  # of a batch, since kernels index with 32 bits


@dataclass
class Call:
    """A task as it was typed."""

    name: str
    place: int  # from 1
    properties: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} (task {self.place})"


Chain: TypeAlias = "list[Call | list[Chain]]"


def joined(words: Sequence[str]) -> str:
    """The words of a command line as one text. A value that the shell unquoted is quoted again."""

    def quoted(word: str) -> str:
        match = re.fullmatch(r"""([\w-]+)=((?!["']).*?[\s"'].*?)([,\]]*)""", word, re.DOTALL)
        return (
            '{}="{}"{}'.format(match[1], match[2].replace('"', '""'), match[3]) if match else word
        )

    return " ".join(map(quoted, words))


def parse(text: str) -> Chain:
    tokens = _tokens(text)[::-1]

    def chain(depth: int) -> Chain:
        links: Chain = [link(depth)]
        while tokens and tokens[-1] == "!":
            tokens.pop()
            links.append(link(depth))
        return links

    def link(depth: int) -> Call | list[Chain]:
        token = tokens.pop() if tokens else None
        if isinstance(token, Call):
            seen.append(token)
            return token
        if token != "[" or depth == DEEPEST:
            raise expected("a task", token)
        chains = [chain(depth + 1)]
        while (token := tokens.pop() if tokens else None) == ",":
            chains.append(chain(depth + 1))
        if token != "]":
            raise expected("'!', ',' or ']'", token)
        return chains

    def expected(what: str, token: Call | str | None) -> InputError:
        found = "nothing" if token is None else f"'{getattr(token, 'name', token)}'"
        where = f"after {seen[-1]}" if seen else "at the start"
        hint = "; a property is written key=value" if isinstance(token, Call) else ""
        return InputError(f"the pipeline needs {what} {where}, but has {found}{hint}")

    seen: list[Call] = []
    whole = chain(0)
    if tokens:
        raise expected("'!'", tokens[-1])
    return whole


def _tokens(text: str) -> list[Call | str]:
    tokens: list[Call | str] = []
    call, position = None, 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None or (match["key"] and (call is None or tokens[-1] is not call)):
            where = f"after {call}" if call else "at its start"
            raise InputError(f"cannot read the pipeline {where}, from {text[position:][:40]!r}")
        position = match.end()
        if match["mark"]:
            tokens.append(match["mark"])
        elif match["name"]:
            call = Call(match["name"], call.place + 1 if call else 1)
            tokens.append(call)
        elif call and match["key"]:
            if match["key"] in call.properties:
                raise InputError(f"{call}: {match['key']} is given twice")
            value = match["bare"] or match["single"] or (match["double"] or "").replace('""', '"')
            call.properties[match["key"]] = value
    return tokens


@dataclass(eq=False)
class Node:
    label: str
    task: Task
    inputs: list["Node"]
    layout: Layout = field(init=False)  # of what comes out; for a sink, of what goes in
    feed: Feed | None = None


@contextmanager
def naming(label: object) -> Iterator[None]:
    """A failure names its task."""
    try:
        yield
    except DistpairsError as error:
        raise type(error)(f"{label}: {error}") from error.__cause__
    except (Exception, SystemExit) as error:  # a user's sys.exit() must not pass for success
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        raise DistpairsError(f"{label}: {type(error).__name__}: {error} ({where})") from error


def build(text: str, setting: Setting, result: Path | None = None) -> list[Node]:
    """The tasks, each after its inputs. `result` is a file that none of them may use."""
    nodes: list[Node] = []

    def add(call: Call, inputs: list[Node]) -> Node:
        with naming(call):
            task = task_class(call.name).parse(call.properties, setting.folder)
            _check_inputs(task, inputs)
            nodes.append(Node(str(call), task.resolved(setting), inputs))
        return nodes[-1]

    def follow(chain: Chain, ends: list[Node]) -> list[Node]:
        for link in chain:
            if isinstance(link, Call):
                ends = [add(link, ends)]
            elif ends and link is not chain[-1]:
                raise InputError(f"the branches after {ends[-1].label} cannot join again")
            else:
                branching = bool(ends)
                ends = [end for branch in link for end in follow(branch, ends)]
                if branching:
                    _require_sinks(ends)
        return ends

    _require_sinks(follow(parse(text), []))
    _check_files(nodes, result)
    return nodes


def open_sources(nodes: list[Node], setting: Setting, closing: ExitStack) -> None:
    """Open the sources, and carry the layout of their frames through every task."""
    for node in nodes:
        layouts = [each.layout for each in node.inputs]
        with naming(node.label):
            if isinstance(node.task, Source):
                node.feed = node.task.open(setting)
                closing.callback(node.feed.close)
                node.layout = node.feed.layout
            elif isinstance(node.task, Sink):
                node.layout = layouts[0]
                node.task.check(node.layout)
            elif isinstance(node.task, Reduction):
                node.layout = node.task.layout(*layouts)
            elif isinstance(node.task, Filter):
                node.layout = replace(node.task.layout(*layouts), length=_length(layouts))
            if not 0 < node.layout.pixels <= MOST_VALUES:
                raise InputError(f"a frame holds 1 to {MOST_VALUES:,} values, not {node.layout}")


def _length(inputs: list[Layout]) -> int | None:
    """Inputs advance together, but for one of a single frame, which serves for every frame."""
    lengths = [layout.length for layout in inputs if layout.length != 1] or [1]
    if len(lengths) > 1 and (None in lengths or len(set(lengths)) > 1):
        have = ", ".join(str(layout.length or "live") for layout in inputs)
        raise InputError(
            f"its inputs have {have} frames. They need equally many, or just one: "
            "`! average` makes one frame of a run"
        )
    return lengths[0]


def _check_inputs(task: Task, inputs: list[Node]) -> None:
    for node in inputs:
        if isinstance(node.task, Sink):
            raise InputError(f"it follows {node.label}, which passes no frames on")
    if task.inputs == 0 and inputs:
        raise InputError(f"it makes frames of its own, and cannot follow {inputs[-1].label}")
    if task.inputs != 0 and not inputs:
        raise InputError("it has no input: start with a source, such as read")
    if task.inputs not in (None, len(inputs)):
        raise InputError(f"it takes {task.inputs} input(s), and is given {len(inputs)}")


def _require_sinks(ends: list[Node]) -> None:
    for node in ends:
        if not isinstance(node.task, Sink):
            raise InputError(f"{node.label}: its frames go nowhere; end with write or null")


def _check_files(nodes: list[Node], result: Path | None) -> None:
    def identity(path: Path) -> object:
        file = split_member(path)[0]
        return (file.stat().st_dev, file.stat().st_ino) if file.exists() else os.path.realpath(file)

    outputs = [split_member(path)[0] for node in nodes for path in node.task.writes()]
    any_exists = any(path and path.exists() for path in (result, *outputs))
    taken = {
        identity(file): f"{node.label} reads"
        for node in nodes
        for path in node.task.reads()
        for file in (files_behind(path) if any_exists else [path])
    }
    if result is not None:
        if identity(result) in taken:
            raise InputError(
                f"the output would overwrite {result}, which {taken[identity(result)]}"
            )
        taken[identity(result)] = "is the job's output"
    written: dict[object, list[tuple[PurePosixPath, str]]] = defaultdict(list)  # by file
    for node in nodes:
        for path in node.task.writes():
            file, member = identity(path), PurePosixPath("/", split_member(path)[1] or "")
            if file in taken:
                raise InputError(f"{node.label}: it would write to {path}, which {taken[file]}")
            for other, writer in written[file]:
                # A dataset cannot hold another.
                if member.is_relative_to(other) or other.is_relative_to(member):
                    what = f"{other} in that file" if other.name else "that file"
                    raise InputError(
                        f"{node.label}: it would write to {path}, but {writer} writes {what}"
                    )
            written[file].append((member, node.label))
