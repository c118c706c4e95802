"""What a person can do about a review, in the words that the console and the command line both use."""

from typing import Literal

from msgspec import Struct

from jitney_core.tasks.reviews import Question
from jitney_core.values import schemas


class Choice(Struct, frozen=True, omit_defaults=True):
    verdict: Literal["approved", "rejected", "answered"]
    label: str
    effect: str
    value: bool | None = None
    """The value of a Yes or a No. Any other choice with the verdict `answered` needs one from the person."""
    repeats: bool = False
    """It may make a write a second time, so the person is asked to confirm it."""


_REFUSED = "The agent is told that you refused."
_BY_KIND = {
    "confirm": [
        Choice("approved", "Go ahead", "The task makes this write, and any that follow it."),
        Choice("rejected", "Stop the task", "The task fails, and nothing is written."),
    ],
    "approval": [
        Choice("approved", "Approve", "The call runs, with exactly these arguments."),
        Choice("rejected", "Reject", f"The call does not run. {_REFUSED}"),
    ],
    "in_doubt": [
        Choice("answered", "Record its result", "It took effect, so it does not run again. You give its result."),
        Choice("rejected", "Leave it in doubt", f"It does not run again now, and a retry asks again. {_REFUSED}"),
        Choice("approved", "Run it again", "If it took effect the first time, it will happen twice.", repeats=True),
    ],
    "strayed": [
        Choice("answered", "Give a result instead", "The new write does not run, and the agent gets your result."),
        Choice("rejected", "Do not run it", f"The new write does not run. {_REFUSED}"),
        Choice("approved", "Run it as well", "The new write is made on top of the earlier one.", repeats=True),
    ],
    "standing": [
        Choice("approved", "They stand", "The task succeeds."),
        Choice("rejected", "One was undone", "The task fails and undoes its writes. A retry makes them again."),
    ],
    "result": [
        Choice("approved", "Accept the result", "The agent gets this result."),
        Choice("answered", "Correct it", "The agent gets your result instead."),
        Choice("rejected", "Reject the result", f"What the call did stays done. {_REFUSED}"),
    ],
    "feedback": [
        Choice("approved", "Agree with the score", "The review closes, and the journal says that you agreed."),
        Choice("rejected", "Disagree", "The review closes, and the journal says that you disagreed. The score stands."),
    ],
}
_AFTER_FAILURE = [
    Choice("approved", "Try again", "The call runs once more."),
    Choice("answered", "Give a result instead", "The call does not run again, and the agent gets your result."),
    Choice("rejected", "Let it fail", f"The call does not run again. {_REFUSED}"),
]
_WHILE_UNDOING = {
    "in_doubt": [
        Choice("answered", "Record its result", "It took effect, so it is undone. You give its result."),
        Choice("approved", "It did not happen", "Nothing is undone, and the call does not run again."),
        Choice("rejected", "Leave it in doubt", "Nothing is undone, and a retry asks again."),
    ],
    "result": [
        Choice("approved", "Try again", "The undo runs once more."),
        Choice("answered", "It was undone by hand", "The write counts as undone.", value=True),
        Choice("rejected", "Leave it standing", "The write stays made, and the task's other writes are undone."),
    ],
}
_YES_AND_NO = [
    Choice("answered", "Yes", "The agent gets true.", value=True),
    Choice("answered", "No", "The agent gets false.", value=False),
]
_ANSWER = Choice("answered", "Answer", "The agent gets your answer.")
_DECLINE = Choice("rejected", "Decline to answer", "The agent gets an error, which may fail the task.")


def choices_for(question: Question) -> list[Choice]:
    if question.undoing:
        return _WHILE_UNDOING[question.kind]
    if question.kind == "result" and question.id.startswith(f"{question.call_id}:failed:"):  # An escalated error.
        return _AFTER_FAILURE
    if question.kind != "question":
        return _BY_KIND[question.kind]
    returns = question.returns or {}
    fitting = [choice for choice in _YES_AND_NO if not schemas.faults(returns, choice.value)]
    return [*fitting, _DECLINE] if returns.get("type") == "boolean" else [*fitting, _ANSWER, _DECLINE]
