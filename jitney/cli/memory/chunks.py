"""A document as passages that can be recalled alone. Each is part of one section, and opens with its headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from semantic_text_splitter import MarkdownSplitter, TextSplitter

CHUNK_CHARACTERS = 1_000
"""About what the default embedding model reads."""

_FRONT_MATTER = re.compile(r"---\n(?=\w+:).*?\n---\n", re.DOTALL)
_HEADING_CHARACTERS = 200
_WINDOW_CHARACTERS = 50 * CHUNK_CHARACTERS


class SectionPassage(NamedTuple):
    section: str
    text: str


@dataclass
class _Section:
    level: int
    title: str
    start: int
    """The first line below the heading. Lines count from 0, and an end is the line after the last."""
    end: int
    tables: list[range] = field(default_factory=list)


def chunks_of(document: str) -> Iterator[SectionPassage]:
    if front_matter := _FRONT_MATTER.match(document):
        document = document[front_matter.end() :]
    lines = document.split("\n")
    above: dict[int, str] = {}
    for section, following in pairwise([*_sections(document, len(lines)), _Section(0, "", 0, 0)]):
        above = {level: title for level, title in above.items() if level < section.level}
        headings = [*above.values(), section.title]
        passages = list(_passages(section, lines))
        if not passages and section.title and following.level <= section.level:
            passages = [headings.pop()]  # A heading with nothing under it is all that its section says.
        name = " > ".join(filter(None, headings))
        yield from (SectionPassage(name, f"{name}\n{passage}" if name else passage) for passage in passages)
        if section.title:
            above[section.level] = section.title


def _sections(document: str, end: int) -> list[_Section]:
    sections = [_Section(0, "", 0, end)]
    for token, content in pairwise(MarkdownIt().enable("table").disable("inline").parse(document)):
        first, after = token.map or (0, 0)
        if token.type == "table_open":
            sections[-1].tables.append(range(first, after))
        elif token.type == "heading_open" and token.level == 0 and len(content.content) <= _HEADING_CHARACTERS:
            sections[-1].end = first
            sections.append(_Section(int(token.tag[1]), content.content, after, end))
    return sections


def _passages(section: _Section, lines: list[str]) -> Iterator[str]:
    """The splitter keeps a table whole if it fits in a passage, so only a longer one needs care."""
    splitter, start = MarkdownSplitter(CHUNK_CHARACTERS), section.start
    for table in section.tables:
        rows = lines[table.start : table.stop]
        if len("\n".join(rows)) >= CHUNK_CHARACTERS and rows[3:]:
            yield from _split(splitter, "\n".join(lines[start : table.start]))
            yield from _parts_of_table(rows)
            start = table.stop
    yield from _split(splitter, "\n".join(lines[start : section.end]))


def _parts_of_table(lines: list[str]) -> Iterator[str]:
    names, rule, *rows = lines
    if not names.strip("| "):  # A Word table that marks no header is converted with an empty one.
        names, *rows = rows
    header = f"{names}\n{rule}\n"
    room = max(CHUNK_CHARACTERS - len(header), CHUNK_CHARACTERS // 2)
    return (header + part for part in _split(TextSplitter(room), "\n".join(rows)))


def _split(splitter: MarkdownSplitter | TextSplitter, text: str) -> Iterator[str]:
    """A window at a time, because the splitter's cost grows with the square of what it is given."""
    start = 0
    while start < len(text):
        chunks = splitter.chunk_indices(text[start : start + _WINDOW_CHARACTERS])
        # The window may have cut its last chunk short, so the next window starts with that one.
        is_cut = start + _WINDOW_CHARACTERS < len(text) and chunks and chunks[-1][0] > 0
        start += chunks.pop()[0] if is_cut else _WINDOW_CHARACTERS
        yield from (chunk for _, chunk in chunks)
