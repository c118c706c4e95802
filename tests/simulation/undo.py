"""Undo in the simulator: a tool that has one, a playbook for `ctx.run`, and the promises."""

import asyncio
from collections import Counter, defaultdict

from jitney import Plan, ToolError
from jitney_core.tasks import events, undo
from jitney_core.tasks.reviews import Question, review_id
from jitney_core.tasks.status import TaskState


def add_to(app):
    tries = Counter()

    @app.tool
    async def drop(turn: int, result: int) -> int:
        tries[turn] += 1
        if tries[turn] % 4 == 0:
            raise ToolError("The warehouse is closed.", code="closed", kind="fatal")
        await asyncio.sleep(0.3)
        return result

    @app.tool(undo=drop)
    async def hold(turn: int) -> int:
        await asyncio.sleep(0.4)
        return turn

    @app.playbook
    def holding(plan: Plan, deeds: list[str]):
        plan.step("only", skills="south", input={"deeds": deeds, "value": "held"})


class UndoPromises:
    """Each method yields what has been broken. That no undo runs twice is the promise of any write."""

    def __init__(self):
        self.rounds = defaultdict(Counter)
        """By task: how often the tasks that it goes on from undid each write, which it then makes as a new one.

        An undo that a restore took out of the journals does not count, since no later task can know how it ended.
        """
        self.ran = set()
        self._rounds_after = defaultdict(Counter)
        self._undone_by = {}
        self._reversed = set()

    def tool_runs(self, task, call):
        step, first = task.steps[call.caller.step], call.chain[0]
        if not (write := step.undoes):
            if task.undoing and call.contract.undo and call.id not in task.undoing.calls:
                yield f"{task.id} made a write that its undoing does not cover"
            return
        if (first, write.call_id) not in self.ran and not _a_person_said_it_was_made(task):
            yield f"{task.id} undid a write that was never made: {write}"
        if self._undone_by.setdefault((first, write.call_id), call.global_id) != call.global_id:
            yield f"{task.id} undid a write twice: {write}"
        if any(not it.finished and it.undoes.undo.number > write.undo.number for it in _undo_steps(task)):
            yield f"{task.id} undid {write} before a newer write"

    def journaled(self, task, event, identify):
        if isinstance(event, events.Admitted):
            self.rounds[task.id] = self._rounds_after[event.request.retry_of]
        if not isinstance(event, events.Ended):
            return
        first = (*task.earlier_tasks, task.id)[0]
        is_undone = any((first, it.call_id) in self._reversed for it in task.writes)
        if event.state is TaskState.SUCCEEDED and is_undone and not _a_person_said_they_stand(task):
            yield f"{task.id} succeeded on a write that was undone"
        wanted = event.state is TaskState.FAILED or (event.state is TaskState.CANCELLED and task.cancel.undo)
        if wanted and not task.undoing and any(write.undo for write in task.writes):
            yield f"{task.id} ended without undoing its writes"
        self._reversed |= {(first, write.call_id) for write in undo.undone(task)}
        again = undo.no_longer_held(task) | undo.perhaps_undone(task)
        undone = Counter(identify(task.id, it.step, it.arguments) for it in task.writes if it.call_id in again)
        self._rounds_after[task.id] = self.rounds[task.id] + undone


def _undo_steps(task):
    return [step for step in task.steps.values() if step.undoes]


def _a_person_said_they_stand(task):
    """After a restore, only a person can know."""
    answer = task.answers.get(review_id(task.id, Question(f"standing:{task.lost_at}", "standing", "")))
    return answer is not None and answer.verdict == "approved"


def _a_person_said_it_was_made(task):
    return task.earlier_tasks or any(answer.verdict == "answered" for answer in task.answers.values())
