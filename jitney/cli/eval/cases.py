"""The tasks of an evaluation, and what is expected of each."""

import difflib
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from jitney.cli.display.outcomes import Outcome
from jitney.cli.display.text import note
from jitney.cli.files.cells import Column, reading_cell, text_of
from jitney.cli.files.rows import Row, key_of
from jitney.cli.files.signatures import Signatures
from jitney.cli.files.tasks import TaskFile
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, nearest, shorten
from jitney_core.tasks.requests import Request
from jitney_core.values import Json
from jitney_core.values.rules import Rule
from jitney_core.values.spellings import written_boolean

_EXPECTATIONS = ("expect", "expect_contains", "expect_rule", "expect_state", "expect_code", "expect_playbook")
_STATES = ("succeeded", "failed", "refused", "cancelled", "review")
_SPELLINGS = {name.replace("expect", start): name for start in ("expect", "expected") for name in _EXPECTATIONS} | {
    f"{start}_{end}": "expect" for start in ("expect", "expected") for end in ("result", "output", "answer", "value")
}
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


@dataclass(frozen=True)
class Case:
    name: str
    """What a baseline knows it by: its id, or else its content."""
    submission: Submission
    state: str
    code: str | None
    playbook: str | None
    results: list[Json]
    """The readings of what is expected, the first as it was written. Any one will do."""
    contains: str | None
    rule: Rule | None

    def fault(self, outcome: Outcome, playbook: str) -> str:
        """The first way in which the outcome is not as expected. Empty if there is none."""
        if self.state and outcome.state != self.state:
            return f"Its state is {outcome.state}, not {self.state}. {outcome.reason}".strip()
        if self.code is not None and outcome.code != self.code:
            return f"Its code is {outcome.code!r}, not {self.code!r}."
        if self.playbook is not None and playbook != self.playbook:
            return f"Its playbook is {playbook!r}, not {self.playbook!r}."
        result = outcome.result
        written = result if isinstance(result, str) else values.encode(result).decode()
        shown = f"The result is {shorten(written, 200)}"
        if self.results and not any(_fits(result, reading) for reading in self.results):
            return f"{shown}, not {shorten(str(self.results[0]), 200)}."
        if self.contains is not None and self.contains.casefold() not in (written + outcome.reason).casefold():
            return f"{shown}, which lacks {self.contains!r}."
        try:
            return f"{shown}, which breaks the rule." if self.rule and not self.rule.holds({"result": result}) else ""
        except InputError as error:
            return str(error)


def read_cases(path: Path, signatures: Signatures, hints: Hints) -> list[Case]:
    file = TaskFile(path, Submission(Request()), signatures, hints, _SPELLINGS)
    _check_headings(file)
    cases: dict[str, Case] = {}
    for row in file.bad_rows.others:
        with file.bad_rows.checking(row):
            case = _case(file, row)
            while case.name in cases:
                if case.submission.task_id:
                    raise InputError(f"The id {case.name!r} is used twice.")
                case = replace(case, name=f"{case.name}+")
            cases[case.name] = case
    file.conclude()
    return list(cases.values())


def _check_headings(file: TaskFile) -> None:
    """An expectation that is not recognised would go unchecked, and its case would always pass."""
    keys = [key_of(spelling) for spelling in _SPELLINGS]
    others = [heading for heading in file.headings if key_of(heading) not in keys]
    for heading in others:
        is_near = key_of(heading).startswith("expect") or difflib.get_close_matches(key_of(heading), keys, cutoff=0.8)
        if is_near and not file.is_parameter(heading):
            advice = nearest(heading, _EXPECTATIONS)
            raise InputError(f"{file.source}: The column {heading!r} is not an expectation. {advice}")
    # A plain list of tasks checks that each succeeds. Any further column may have been meant as the answer.
    if others != file.headings:
        return
    if not file.has_only_fields:
        raise InputError(
            f"{file.source} checks nothing: it has values for {shorten(', '.join(others), 300)}, and for none of "
            f"{', '.join(_EXPECTATIONS)}. If the tasks need only succeed, say so in expect_state."
        )
    note(f"{file.source} has no expectation, so no result is checked: a case passes if its task succeeds.")


def _case(file: TaskFile, row: Row) -> Case:
    headings = {name: heading for name in _EXPECTATIONS if (heading := file.heading_of(name, row))}
    texts, results = {}, []
    for name, heading in headings.items():
        with reading_cell(heading, cell := row.cells[heading]):
            if name == "expect":
                results = _readings(cell, None if file.is_json else file.column(heading))
            else:
                texts[name] = text_of(cell)
    code = texts.get("expect_code")
    state = texts.get("expect_state", "" if code else "succeeded").lower()
    if state and state not in _STATES:
        raise InputError(f"The expect_state is {shorten(state, 80)!r}. Give one of: {', '.join(_STATES)}.")
    try:
        rule = Rule(source) if (source := texts.get("expect_rule")) else None
    except DefinitionError as error:
        raise InputError(str(error)) from None
    # A case that expects to be turned down may well have bad parameters on purpose.
    submission = file.submission(row, checked=state not in ("", "refused", "failed"))
    request = submission.request
    name = submission.task_id or f"{shorten(request.text or request.playbook, 60)} #{request.fingerprint()[:6]}"
    playbook, contains = texts.get("expect_playbook"), texts.get("expect_contains")
    return Case(name, submission, state, code, playbook, results, contains, rule)


def _readings(expected: Json, column: Column | None) -> list[Json]:
    """A cell of a table is text, and may stand for a number, a boolean, a date or JSON."""
    if not isinstance(expected, str):
        return [expected]
    if column and not re.match("0[0-9]", expected) and (number := column.number(expected)) is not None:
        return [expected, int(number) if number == int(number) else float(number)]
    readings: list[Json] = [expected]
    with suppress(InputError):
        readings.append(values.decode(expected))
    if (boolean := written_boolean(expected)) is not None:
        readings.append(boolean)
    with suppress(InputError):
        if column and (moment := column.moment(expected)):
            readings.append(moment.isoformat().removesuffix("T00:00:00"))
    return readings


def _fits(actual: Json, expected: Json) -> bool:
    """An object may have more fields than are expected."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and _fits(actual[key], it) for key, it in expected.items()
        )
    if isinstance(expected, list):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(_fits, actual, expected))
    if isinstance(expected, str) and isinstance(actual, str):
        return actual.strip() == expected.strip()
    if type(expected) in (int, float) and isinstance(actual, str) and _DECIMAL.fullmatch(actual):
        return Decimal(actual) == Decimal(str(expected))  # A Decimal travels as text, such as "24.50".
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)
