"""The rows of a file as tasks. All are checked against what their playbooks and agents take."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from jitney.cli.display.text import note
from jitney.cli.files.cells import check_unrounded, columns_of, mapping_of, reading_cell, text_of
from jitney.cli.files.reading import read_table
from jitney.cli.files.rows import BadRows, Columns, FileError, Row, default_name, key_of, shown, two_columns
from jitney.cli.files.signatures import UNKNOWN, Parameter, Signature, Signatures
from jitney.cli.files.totals import without_totals
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission, parse_pairs, parse_skills
from jitney_core.errors import InputError
from jitney_core.tasks.requests import Request, parse_budget
from jitney_core.values import Json

_WAYS = ("playbook", "skills", "plan")
_WHOSE = ("id", "text", "tenant", "user", "conversation")
"""These columns fill both the task's field and a parameter of that name. Any other fills only the parameter."""
_FIELDS = {name: name for name in (*_WHOSE, *_WAYS, "zone", "priority", "deadline", "labels", "budget", "parameters")}
_FIELDS |= {"task_id": "id", "task_description": "text", "timeout_sec": "deadline", "params": "parameters"}
_NUMBERS = {"priority": Parameter("", {"type": "integer"}, {}), "deadline": Parameter("", {"type": "number"}, {})}
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")


def read_submissions(path: Path, defaults: Submission, signatures: Signatures, hints: Hints) -> list[Submission]:
    """`defaults` fills in whatever a row leaves out. A row that repeats an earlier one, id and all, counts once."""
    file = TaskFile(path, defaults, signatures, hints)
    submissions = []
    firsts: dict[str, tuple[int, str]] = {}
    for row in file.bad_rows.others:
        with file.bad_rows.checking(row):
            submission = file.submission(row)
            if (task_id := submission.task_id) is not None:
                fingerprint = submission.request.fingerprint()
                if task_id in firsts:
                    line, first = firsts[task_id]
                    if first != fingerprint:
                        raise InputError(f"The id {task_id!r} is already that of another task, on line {line}.")
                    continue
                firsts[task_id] = row.line, fingerprint
            submissions.append(submission)
    file.conclude()
    return submissions


@dataclass
class _Layout:
    """What each column of a row is for."""

    fields: dict[str, str] = field(default_factory=dict)
    """The heading of each field of the task."""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)


class TaskFile:
    def __init__(
        self, path: Path, defaults: Submission, signatures: Signatures, hints: Hints, more: Mapping[str, str] = {}
    ) -> None:
        """`more` has columns that the caller reads, with the name that each spelling stands for."""
        self._defaults, self._signatures, self._hints = defaults, signatures, hints
        self._fields = {key_of(spelling): name for spelling, name in (_FIELDS | dict(more)).items()}
        table = read_table(path, self._columns(), hints)
        self._table = without_totals(table, [it for it in table.headings if key_of(it) not in self._fields])
        self.headings = self._table.headings
        self.has_only_fields = all(self._fields.get(key_of(it)) in _FIELDS for it in (*table.header, *table.headings))
        """Every column is a field of the task, such as its text or its skills."""
        self._layouts: dict[tuple[Signature, tuple[str, ...]], _Layout] = {}
        self._unmatched: dict[str, dict[str, None]] = {}
        self.source, self.is_json = table.source, table.is_json
        self.bad_rows = BadRows(self._table)
        self.column = columns_of(table, self.bad_rows.others, hints)

    def heading_of(self, name: str, row: Row) -> str | None:
        """The heading under which the row has this field, if it has."""
        found = [
            it for it, cell in row.cells.items() if self._fields.get(key_of(it)) == name and cell not in (None, "")
        ]
        if found[1:]:
            raise two_columns(*found[:2])
        return found[0] if found else None

    def is_parameter(self, heading: str) -> bool:
        return key_of(heading) in map(key_of, self._signatures.names)

    def submission(self, row: Row, *, checked: bool = True) -> Submission:
        """Unless `checked`, parameters that do not fit are left for the supervisor to refuse."""
        request = self._way(row)
        try:
            return self._submission(row, request, self._signatures.of(request))
        except InputError:
            if checked:
                raise
            return self._submission(row, request, UNKNOWN)

    def conclude(self) -> None:
        """Name what was not used or not checked, and raise FileError if a bad row stops the file."""
        for owner, headings in self._unmatched.items():
            note(f"{self.source}: the {owner} has no parameter for {', '.join(map(shown, headings))}.", "yellow")
        for unknown in self._signatures.unchecked:
            note(f"No known app has the {unknown} yet, so its rows were not checked.", "yellow")
        self.bad_rows.settle(skip=self._hints.skip_bad)

    def _submission(self, row: Row, request: Request, signature: Signature) -> Submission:
        layout = self._layout(signature, row)
        given = {
            name: self._field(name, heading, row.cells[heading])
            for name, heading in layout.fields.items()
            if name in _FIELDS and row.cells[heading] not in (None, "")
        }
        task_id, priority = given.pop("id", None), given.pop("priority", self._defaults.priority)
        if "deadline" in given:
            given["deadline_seconds"] = float(given.pop("deadline"))
        named = request.parameters | given.get("parameters", {})
        for name in named.keys() & signature.parameters.keys():
            with reading_cell(name, named[name]):
                signature.parameters[name].kind.convert(named[name])
        typed = dict(self._parameters(row, layout, signature))
        given["parameters"] = request.parameters | typed | given.get("parameters", {})
        given["labels"] = request.labels | given.get("labels", {})
        request = msgspec.structs.replace(request, **given)
        # The supervisor looks for a missing parameter in the text or the conversation, and may ask for it.
        may_turn_up = request.text or request.conversation or self._signatures.asks_for_missing
        missing = [name for name in signature.required if name not in request.parameters]
        if missing and (signature.is_agent or not may_turn_up):
            raise InputError(f"The {signature.owner} needs {' and '.join(missing)}, which this row lacks.")
        submission = replace(self._defaults, request=request, task_id=task_id, priority=priority)
        submission.check()
        return submission

    def _columns(self) -> Columns:
        request = self._defaults.request
        if all(getattr(request, way) in ("", None) for way in _WAYS):
            return Columns([*self._fields, *self._signatures.names], ["text", *_WAYS], instead=["task_description"])
        signature = self._signatures.of(request)
        required = [name for name in signature.required if name not in request.parameters]
        instead = ["text", "task_description", "parameters", "params", *_WAYS] if required else []
        return Columns([*self._fields, *signature.parameters], required, instead)

    def _way(self, row: Row) -> Request:
        """The request of the flags, with the row's own playbook, skills or plan if it has one."""
        request = self._defaults.request
        ways: dict[str, Json] = {}
        for way in _WAYS:
            heading = self.heading_of(way, row)
            if heading is None or (request.playbook and self._takes(request, heading)):
                continue
            ways[way] = self._field(way, heading, row.cells[heading])
            request = msgspec.structs.replace(request, **{"playbook": "", "skills": None, "plan": None} | ways)
        return request

    def _takes(self, request: Request, heading: str) -> bool:
        """Whether the playbook has a parameter such as `plan`."""
        return self._signatures.of(request).match(heading) is not None

    def _layout(self, signature: Signature, row: Row) -> _Layout:
        key = signature, tuple(row.cells)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(signature, row)
        return self._layouts[key]

    def _lay_out(self, signature: Signature, row: Row) -> _Layout:
        layout = _Layout()
        # With `task_id` beside it, the column `id` is free to be only a parameter.
        for heading in sorted(row.cells, key=lambda it: signature.match(it) is not None):
            name, parameter = self._fields.get(key_of(heading)), signature.match(heading)
            if name and not (signature.owner and name in _FIELDS):
                parameter = None
            if parameter:
                layout.parameters[heading] = parameter
            if name in layout.fields and not parameter:
                raise two_columns(layout.fields[name], heading)
            if name and (not parameter or name in _WHOSE):
                layout.fields.setdefault(name, heading)
            elif not parameter:
                layout.others.append(heading)
        for heading in layout.others:
            self._check_spelling(heading, signature)
            if not signature.takes_others:
                self._unmatched.setdefault(signature.owner, {})[heading] = None
        return layout

    def _check_spelling(self, heading: str, signature: Signature) -> None:
        """A misspelt `dry_run` would leave the parameter at its default, and the refund would be paid."""
        filled = {*map(key_of, self.headings), *map(key_of, self._defaults.request.parameters)}
        key = key_of(heading)
        for name in () if signature.takes_others else signature.parameters:
            wanted = key_of(name)
            is_part = min(len(key), len(wanted)) >= 3 and (wanted in key or key in wanted)
            if wanted not in filled and (is_part or difflib.SequenceMatcher(None, key, wanted).ratio() >= 0.75):
                raise FileError(
                    f"{self.source}: The {signature.owner} has no parameter for the column {shown(heading)}, and no "
                    f"column for its parameter {name!r}. If they are the same, call the column {name}. If not, "
                    f"remove the column or give --param {name}=VALUE."
                )

    def _field(self, name: str, heading: str, cell: Json) -> Json:
        with reading_cell(heading, cell):
            if name in _NUMBERS:
                return _NUMBERS[name].read(cell, self.column(heading))
            if name == "skills":
                return parse_skills(cell)
            if name == "labels" and isinstance(cell, str) and not cell.startswith("{"):
                return parse_pairs((pair.strip() for pair in cell.split(",")), "label")
            if name in ("plan", "labels", "parameters", "budget"):
                return parse_budget(mapping_of(cell)) if name == "budget" else mapping_of(cell)
            check_unrounded(cell)
            return text_of(cell)

    def _parameters(self, row: Row, layout: _Layout, signature: Signature) -> Iterator[tuple[str, Json]]:
        for heading, parameter in layout.parameters.items():
            cell = row.cells[heading]
            if (cell is None and not parameter.takes_null) or (cell == "" and not parameter.takes_text):
                continue  # That is how JSON leaves a cell empty.
            with reading_cell(heading, cell):
                value = parameter.read(cell, self.column(heading))
            yield parameter.name, value
        # A route's rule may read what a playbook does not take. An agent would refuse it.
        for heading in layout.others if signature.takes_others or not signature.is_agent else ():
            cell = row.cells[heading]
            if signature.takes_others:
                with reading_cell(heading, cell):
                    check_unrounded(cell)
                    cell = cell if signature.owner else self._unmistakable(heading, cell)
            yield default_name(heading), cell

    def _unmistakable(self, heading: str, cell: Json) -> Json:
        """A cell whose type is not known stays as it is, unless the supervisor might take 1250 for 1.25."""
        column = self.column(heading)
        if isinstance(cell, str) and _THOUSANDS_OR_DECIMALS.fullmatch(cell) and column.is_numeric:
            return f"{column.number(cell):f}"
        return cell
