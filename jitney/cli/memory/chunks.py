"""A document as passages that can be recalled alone. Each is part of one section, and opens with its headings."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

CHUNK_CHARACTERS = 1_000
"""About what the default embedding model reads."""

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_FRONT_MATTER = re.compile(r"---\n(?=\w+:).*?\n---\n", re.DOTALL)
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_HEADING_CHARACTERS = 200


class Chunk(NamedTuple):
    section: str
    text: str


def chunks_of(document: str) -> Iterator[Chunk]:
    for headings, body in _sections(document):
        section = " > ".join(headings)
        for passage in _passages(body):
            yield Chunk(section, f"{section}\n{passage}" if section else passage)


def _sections(document: str) -> Iterator[tuple[list[str], str]]:
    above: dict[int, str] = {}
    for (level, title, lines), (next_level, _, _) in pairwise([*_parts(document), (0, "", [])]):
        above = {depth: name for depth, name in above.items() if depth < level}
        if body := "\n".join(lines).strip():
            yield [*above.values(), title] if title else [], body
        elif next_level <= level:
            yield list(above.values()), title  # A heading with nothing under it is all that its section says.
        if title:
            above[level] = title


def _parts(document: str) -> list[tuple[int, str, list[str]]]:
    """Each heading's level and title, and the lines down to the next."""
    if front_matter := _FRONT_MATTER.match(document):
        document = document[front_matter.end() :]
    parts: list[tuple[int, str, list[str]]] = [(0, "", [])]
    fence = ""
    for line in document.split("\n"):
        lines = parts[-1][2]
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif len(line) <= _HEADING_CHARACTERS and (marked := _HEADING.fullmatch(line)):
            parts.append((len(marked[1]), re.sub(r"\s#+$", "", marked[2].strip()), []))
            continue
        elif _UNDERLINE.fullmatch(line) and _ends_with_a_title(lines):
            parts.append((1 if "=" in line else 2, lines.pop().strip(), []))
            continue
        lines.append(line)
    return parts


def _ends_with_a_title(lines: list[str]) -> bool:
    before, last = ["", "", *lines[-2:]][-2:]
    return not before.strip() and 0 < len(last.strip()) <= _HEADING_CHARACTERS


def _passages(body: str) -> Iterator[str]:
    start = 0
    while start < len(body):
        end = start + CHUNK_CHARACTERS
        if end < len(body):
            found = ((body.rfind(gap, start + CHUNK_CHARACTERS // 4, end), gap) for gap in _BREAKS)
            end = next((place + len(gap) for place, gap in found if place >= 0), end)
        if passage := body[start:end].strip():
            yield passage
        start = end
