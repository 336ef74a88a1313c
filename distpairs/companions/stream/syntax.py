"""UFO's pipeline syntax: `task key=value ! task`, with `[a, b] ! task` for several inputs.

One thing is added: `task ! [a, b]` ends a pipeline in branches that each get every frame.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from distpairs.base.errors import InputError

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
