"""How much work one decision may do, so that a heavy task cannot hold the supervisor's loop.

A step that may be costly to open is put off once its task, or the whole decision, has done its share. The tasks that
have such steps then take turns, over as many decisions as they need. Work is counted, not timed, so decisions stay
pure. Its unit is that of `limits.RULE_WORK`, about a nanosecond.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from jitney_core.tasks.state import Step, Task
from jitney_core.values.rules import Effort

_TASK_SHARE = 100_000_000
_DECISION_SHARE = 400_000_000
_STEP = 50_000
_STORED_BYTE = 20
_PLAN_BYTE = 2_000
"""A plan is parsed and checked, and its rules are compiled."""


@dataclass(slots=True)
class Account:
    effort: Effort = field(default_factory=Effort)
    expanded_bytes: int = 0
    """What opening and closing its steps has added to its journal under this supervisor."""


class Turn:
    def __init__(self) -> None:
        self._accounts: WeakKeyDictionary[Task, Account] = WeakKeyDictionary()
        self._work: Counter[Task] = Counter()
        self._total = 0
        self._put_off: dict[Task, OrderedDict[Step, None]] = {}

    @property
    def is_over(self) -> bool:
        return self._total >= _DECISION_SHARE

    @property
    def left_work(self) -> bool:
        return self.is_over or bool(self._put_off)

    def begin(self) -> None:
        self._work.clear()
        self._total = 0

    def allows(self, task: Task) -> bool:
        return not self.is_over and self._work[task] < _TASK_SHARE

    def account_of(self, task: Task) -> Account:
        return self._accounts.get(task) or self._accounts.setdefault(task, Account())

    @contextmanager
    def counting(self, task: Task) -> Iterator[Account]:
        """Charge the task for the rules that are evaluated inside, and for the events that are recorded."""
        account, known = self.account_of(task), len(task.fresh)
        try:
            yield account
        finally:
            stored_bytes = sum(len(payload) for _, payload in task.fresh[known:])
            account.expanded_bytes += stored_bytes
            self._charge(task, _STEP + account.effort.work + stored_bytes * _STORED_BYTE)
            account.effort.work = 0

    def charge_for_failure(self, task: Task) -> None:
        """A value that was refused for its size leaves no event that shows the work of measuring it."""
        self._charge(task, _TASK_SHARE // 4)

    def charge_for_plan(self, size_bytes: int) -> None:
        self._total += size_bytes * _PLAN_BYTE

    def put_off(self, step: Step) -> None:
        self._put_off.setdefault(step.task, OrderedDict())[step] = None

    def resume(self) -> Iterator[Step]:
        """The steps that there is now room for. The caller deals with each before it asks for the next."""
        for task in list(self._put_off):
            if self.is_over:
                return
            steps = self._put_off.pop(task)
            while steps and task.open and self.allows(task):
                yield steps.popitem(last=False)[0]
            if steps and task.open:  # It goes to the back of the line.
                steps.update(self._put_off.pop(task, ()))
                self._put_off[task] = steps

    def forget(self, task: Task) -> None:
        self._put_off.pop(task, None)

    def _charge(self, task: Task, work: int) -> None:
        self._work[task] += work
        self._total += work
