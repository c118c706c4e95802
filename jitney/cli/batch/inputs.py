"""The tasks that a command is to submit, from its flags or its file."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from jitney.cli.display.text import count, note, safe, show, show_json
from jitney.cli.options import Hints
from jitney.cli.submissions import Submission
from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.settings import Settings


async def read_tasks(
    settings: Settings, given: Submission, file: Path | None, hints: Hints, *, runs_here: bool
) -> list[Submission]:
    """All are checked before any is submitted."""
    if file is None:
        given.check()
        return [given]
    if given.request.text or given.task_id is not None:
        raise InputError("--file cannot go with TEXT or --id. Put them in its columns text and id.")
    from jitney.cli.files.signatures import Signatures
    from jitney.cli.files.tasks import read_submissions

    with redirect_stdout(sys.stderr):  # What the app prints as it is imported is no part of the output.
        signatures = await (Signatures.of_app(settings) if runs_here else Signatures.of_crew(settings))
    return read_submissions(file, given, signatures, hints)


def show_dry_run(submissions: Sequence[Submission], *, as_json: bool) -> int:
    """Each task as it would be submitted, in the columns of a file of tasks."""
    rows = []
    for submission in submissions:
        fields = {"id": submission.task_id, "priority": submission.priority, **values.to_json(submission.request)}
        rows.append({name.removesuffix("_seconds"): value for name, value in fields.items() if value})
    if as_json:
        show_json(rows)
    else:
        show(safe("\n".join(values.encode(row).decode() for row in rows)))
        note(f"This was a dry run of {count(len(rows), 'task')}. Nothing was submitted.")
    return 0
