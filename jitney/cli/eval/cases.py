"""The tasks of an evaluation, and what is expected of each."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from jitney.cli.display.outcomes import Outcome
from jitney.cli.submissions import ALIASES, KNOWN, WAYS, Submission, from_row
from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, nearest, shorten
from jitney_core.requests import Request
from jitney_core.rows import Columns, Row, blaming, read_rows
from jitney_core.rules import Rule
from jitney_core.values import Json

_EXPECTATIONS = ("expect", "expect_contains", "expect_rule", "expect_state", "expect_code", "expect_playbook")
_STATES = ("succeeded", "failed", "refused", "cancelled", "review")
_SPELLINGS = {name.replace("expect", "expected"): name for name in _EXPECTATIONS} | {
    f"{start}_{end}": "expect" for start in ("expect", "expected") for end in ("result", "output", "answer")
}
_COLUMNS = Columns((*KNOWN, *_EXPECTATIONS), needed=("text", *WAYS), aliases=ALIASES | _SPELLINGS)


@dataclass(frozen=True)
class Case:
    name: str
    """What a baseline knows it by: its id, or else its content."""
    submission: Submission
    state: str
    code: str | None
    playbook: str | None
    result: Json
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
        if self.result is not None and not any(_fits(result, reading) for reading in _readings(self.result)):
            return f"{shown}, not {shorten(str(self.result), 200)}."
        if self.contains is not None and self.contains.casefold() not in (written + outcome.reason).casefold():
            return f"{shown}, which lacks {self.contains!r}."
        try:
            return f"{shown}, which breaks the rule." if self.rule and not self.rule.holds({"result": result}) else ""
        except InputError as error:
            return str(error)


def read_cases(path: Path) -> list[Case]:
    cases: dict[str, Case] = {}
    for row in read_rows(path, _COLUMNS):
        with blaming(row.source, row.line):
            case = _case(row)
            while case.name in cases:
                if row.text("id"):
                    raise InputError(f"The id {case.name!r} is used twice.")
                case = replace(case, name=f"{case.name}+")
        cases[case.name] = case
    return list(cases.values())


def _case(row: Row) -> Case:
    for name in row.others(_COLUMNS):
        if name.lower().startswith("expect"):  # As a parameter it would be ignored, and the case would always pass.
            raise InputError(f"The column {name!r} is not an expectation. {nearest(name, _EXPECTATIONS)}")
    submission = from_row(row, _COLUMNS, Submission(Request()))
    submission.check()
    code = row.text("expect_code")
    state = (row.text("expect_state") or ("" if code else "succeeded")).lower()
    if state and state not in _STATES:
        raise InputError(f"The expect_state is {shorten(state, 80)!r}. Give one of: {', '.join(_STATES)}.")
    try:
        rule = Rule(source) if (source := row.text("expect_rule")) else None
    except DefinitionError as error:
        raise InputError(str(error)) from None
    request = submission.request
    name = submission.task_id or f"{shorten(request.text or request.playbook, 60)} #{request.fingerprint()[:6]}"
    playbook, contains = row.text("expect_playbook"), row.text("expect_contains")
    return Case(name, submission, state, code, playbook, row.cells.get("expect"), contains, rule)


def _readings(expected: Json) -> list[Json]:
    """A cell of a CSV file is text, and may stand for JSON. A spreadsheet writes TRUE."""
    if isinstance(expected, str):
        with suppress(InputError):
            return [expected, values.decode(expected.lower() if expected in ("TRUE", "FALSE") else expected)]
    return [expected]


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
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)
