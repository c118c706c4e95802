"""The end of a command that waited for tasks: results printed or written, and the exit code."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from jitney.cli.display.outcomes import Outcome, answer, card, tally
from jitney.cli.display.text import count, err, note, on_terminal, show, show_json
from jitney.cli.exits import FAILED
from jitney.cli.files.writing import write_rows
from jitney_core.values import to_json
from jitney_core.values.file_type import referenced_in

CARDS_ON_A_TERMINAL = 100


def report(
    outcomes: Sequence[Outcome],
    *,
    many: bool,
    as_json: bool,
    output: Path | None,
    seconds: float,
    seen: Collection[str] = (),
) -> int:
    """The answers of the tasks in `seen` are on the screen already."""
    if output:
        write_rows(output, [to_json(outcome) for outcome in outcomes])
    if as_json:
        show_json(outcomes if many else outcomes[0])
    elif many:
        _show_many([outcome for outcome in outcomes if outcome.id not in seen], written=output is not None)
        show(tally(outcomes, seconds))
    elif outcomes[0].failed:
        err.print(answer(outcomes[0]), soft_wrap=True)
    elif outcomes[0].state.final:
        show(answer(outcomes[0]))
    if output:
        note(f"Wrote {count(len(outcomes), 'result')} to {output}.")
    if not as_json and (example := next((it.id for it in outcomes if referenced_in(it.result)), None)):
        note(f"To save a result's files: jitney download {shlex.quote(example)}")
    return FAILED if any(outcome.failed for outcome in outcomes) else 0


def _show_many(outcomes: Sequence[Outcome], *, written: bool) -> None:
    shown = [outcome for outcome in outcomes if outcome.failed] if written else outcomes
    if on_terminal() and len(shown) > CARDS_ON_A_TERMINAL:
        show(*map(card, sorted(shown, key=lambda outcome: not outcome.failed)[:CARDS_ON_A_TERMINAL]))
        note(f"… and {len(shown) - CARDS_ON_A_TERMINAL:,} more. A pipe, --json and --output get them all.")
    else:
        show(*map(card, shown))
