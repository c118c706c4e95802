import io

import pytest
from rich.console import Console

from jitney.cli.display.journal import event_line
from jitney.cli.display.outcomes import Outcome, card
from jitney.cli.display.tree import step_tree
from jitney_core.tasks.events import StepSkipped
from jitney_core.tasks.status import Status, StepStatus, TaskState

HOSTILE = "[red]a[/] :smile: \x1b[2J\x9b1m\x07\u202eb"


def drawn(renderable):
    console = Console(file=io.StringIO(), width=400)
    console.print(renderable)
    return console.file.getvalue()


def test_steps_hang_under_the_step_that_made_them():
    steps = [
        StepStatus(id="fetch", state="succeeded", needs="skill web", agent="crawler", started_at=1, ended_at=1.25),
        StepStatus(id="sum", state="waiting", needs="playbook digest"),
        StepStatus(id="send", state="pending", needs="tool mail", after=["sum"]),
        StepStatus(id="sum/draft", state="waiting", needs="skill write", parent="sum", reason="No slot is free."),
    ]
    status = Status(id="t", state=TaskState.WAITING, playbook="brief", admitted_at=1, steps=steps)
    assert drawn(step_tree(status, now=3)).splitlines() == [
        "○ t  waiting  brief  2.0 s",
        "  ├─ ✓ fetch     crawler  250 ms",
        "  ├─ ○ sum       playbook digest",
        "  │  └─ ○ draft  skill write  No slot is free.",
        "  └─ · send      tool mail  after sum",
    ]


def test_a_thousand_steps_fit_the_screen_and_the_failure_stays_in_view():
    steps = [StepStatus(id="all", state="running", needs="")]
    steps += [StepStatus(id=f"all/{n}", parent="all", state="succeeded", needs="") for n in range(1000)]
    steps[700].state, steps[700].reason = "failed", "It broke."
    lines = drawn(step_tree(Status(id="t", state=TaskState.RUNNING, steps=steps), now=0, height=20)).splitlines()
    assert len(lines) == 20
    assert any("✗ 699" in line and "It broke." in line for line in lines)
    assert lines[-1] == "  … and 983 more: 983 succeeded"


@pytest.mark.parametrize(
    "renderable",
    [
        card(Outcome(id=HOSTILE, state=TaskState.SUCCEEDED, text=HOSTILE, result={HOSTILE: [HOSTILE]})),
        card(Outcome(id="t", state=TaskState.FAILED, code=HOSTILE, reason=HOSTILE)),
        event_line(0, StepSkipped(HOSTILE, HOSTILE)),
        step_tree(
            Status(
                id="t", state=TaskState.RUNNING, text=HOSTILE, steps=[StepStatus(id=HOSTILE, state="failed", needs="")]
            ),
            now=0,
        ),
    ],
)
def test_text_from_a_task_stays_text(renderable):
    output = drawn(renderable)
    assert r"[red]a[/] :smile: \x1b[2J\x9b1m\x07\u202eb" in output
    assert output.replace("\n", "").isprintable()
