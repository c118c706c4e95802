"""The promises, checked at every commit, every record published and every run of a tool."""

import dataclasses
import itertools
import math
import operator
from collections import Counter, defaultdict

import msgspec

from jitney_core import values
from jitney_core.bus import Topic
from jitney_core.tasks import chain, events
from jitney_core.tasks.events import decode_event
from jitney_core.tasks.fold import fold_stored
from jitney_core.tasks.repository.packed import unpack
from jitney_core.tasks.repository.reading import is_erased
from jitney_core.tasks.state import Phase, Step, Task
from jitney_core.tasks.waits import ForOneOf, ForRetry
from jitney_core.wire import AgentMessage, Events
from jitney_core.wire.partitioning import partition_of
from jitney_tools.ledger.entries import LedgerEntry
from tests.simulation.dormancy import DormantRows
from tests.simulation.keys import Holders
from tests.simulation.undo import UndoPromises

_STARTS = (events.StepAssigned, events.CallAllowed)
_LINKS = {"root", "steps", "consultations", "task", "group", "scope", "dependents", "children", "history"}


def _folded_fields(kind):
    """From `touched` on, a task's fields are the supervisor's own bookkeeping."""
    names = itertools.takewhile("touched".__ne__, (field.name for field in dataclasses.fields(kind)))
    return [name for name in names if name not in _LINKS]


_FIELDS = {kind: _folded_fields(kind) for kind in (Task, Step)}
_VALUES = {kind: operator.attrgetter(*names) for kind, names in _FIELDS.items()}


class Broken(AssertionError):
    pass


def require(holds, promise):
    if not holds:
        raise Broken(promise)


class Promises:
    def __init__(self, partitions, settings):
        self.tasks = {}
        """As their stored journals fold."""
        self.journals = defaultdict(list)
        self.history = defaultdict(list)
        """The journals, decoded."""
        self.results = {}
        self.announced = defaultdict(set)
        self.answers = defaultdict(list)
        self.answered_at = {}
        """By signal and partition."""
        self.dead_letters = {}
        self.writes = Counter()
        self.history_lost = False
        """The store has gone back in time. From then on, what was published need not agree with it."""
        self.skew_seconds = 0.0
        """How far apart any two clocks may have been."""
        self._retry_of = {}
        self._partitions = partitions
        self._ageing_seconds = settings.ageing_seconds
        self._messages = {}
        self._approved_again = Counter()
        self._keys = {}
        self._given_at = {}
        """When a person gave the result of each run that was in doubt."""
        self._questions = {}
        self._recorded = defaultdict(set)
        self._replayed = {}
        self._claims = set()
        self._holders = Holders()
        self._undo = UndoPromises()
        self.dormant = DormantRows(self.tasks)

    def events(self, task_id, kind):
        return [event for event in self.history[task_id] if isinstance(event, kind)]

    def go_back_to(self, tables):
        """Follow the journals from an older copy of the store. The writes that were made stay made."""
        self.history_lost = True
        for known in (self.tasks, self.journals, self.history):
            known.clear()
        for rows in (rows for table, rows in tables.items() if table.name == "packed"):
            self.journals.update((task_id, unpack(task_id, row, chain.UNKEYED)) for task_id, row in rows.items())
        for table, rows in tables.items():
            kind, _, task_id = table.name.partition(":")
            for key in sorted(rows, key=int) if kind == "journal" else ():
                self.journals[task_id] += Events.FromString(rows[key]).events
        for task_id, journal in self.journals.items():
            for sealed in journal:
                fold_stored(self.tasks.setdefault(task_id, Task(task_id)), sealed)
                self.history[task_id].append(decode_event(sealed.kind, sealed.payload))

    def committed(self, change, process):
        assigned = []
        for table, key, value in change.rows:
            kind, _, task_id = table.name.partition(":")
            if kind == "journal" and value:  # Packing deletes rows.
                assigned += self._journaled(task_id, Events.FromString(value).events)
                changes = process.role.driver.decision.changes
                [live] = [it.task for change in changes for it in change.tasks if it.task.id == task_id]
                _check_replay(self.tasks[task_id], live)
            elif kind == "packed" and value and self.journals[key]:
                self._packed(key, unpack(key, value, chain.UNKEYED))
            # Rows with ":failed:" are escalations.
            elif kind == "ledger" and value and ":failed:" not in key and not self.history_lost:
                self._claimed(LedgerEntry.decode(value))
        for broken in () if self.history_lost else self.dormant.faults(change, self.skew_seconds):
            raise Broken(broken)
        for step, at in assigned:
            self._check_priority(step, at)

    def published(self, record, process):
        topic = record.lane.topic
        if topic not in (Topic.RESULTS, Topic.EVENTS, Topic.DEAD_LETTERS, Topic.INBOX):
            return
        message = AgentMessage.FromString(record.value)
        task_id = message.task_id
        if self.history_lost:
            self.results.update({task_id: message} if message.HasField("task_result") else {})
            return
        if topic is not Topic.INBOX:
            first = self._messages.setdefault(message.message_id, message)
            require(first == message, f"1: message {message.message_id} was repeated with other content")
        match message.WhichOneof("content"):
            case "task_result":
                task = self.tasks.get(task_id)
                require(task and task.ended, f"1: the result of {task_id} was published before it was stored")
                require(task.ended.state == message.task_result.state, f"1: {task_id} has a result unlike its journal")
                require(self.results.setdefault(task_id, message) == message, f"1: {task_id} has two outcomes")
            case "events":
                for event in message.events.events:
                    stored = self.journals[task_id][event.number - 1 : event.number]
                    require(stored and stored[0].hash == event.hash, f"6: {task_id} published an event it never stored")
                    self.announced[task_id].add(event.number)
            case "signal_answer":
                self.answers[message.signal_answer.signal_id].append(message.signal_answer)
                self.answered_at.setdefault((message.signal_answer.signal_id, record.lane.partition), record.at)
            case "dead_letter":
                self.dead_letters[message.message_id] = message.dead_letter
            case "assignment":
                attempt = (task_id, message.assignment.step, message.assignment.attempt)
                require(attempt in self._replayed, f"6: {attempt} was sent to a worker, and is in no journal")
                tenant = self.tasks[task_id].request.tenant
                require(message.assignment.task.tenant == tenant, f"8: {attempt} runs as another tenant")

    def tool_runs(self, call):
        caller = call.caller
        attempt = (caller.task_id, caller.step, caller.attempt)
        replayed = () if self.history_lost else self._replayed[attempt]
        require(call.id not in replayed, f"2: {attempt} made a recorded call again: {call.arguments}")
        if call.contract.effect == "read":
            return
        self._undo.ran.add((call.chain[0], call.id))
        # A restore may have removed a task or a step that still runs.
        if not self.history_lost or (caller.task_id in self.tasks and caller.step in self.tasks[caller.task_id].steps):
            for broken in self._undo.tool_runs(self.tasks[caller.task_id], call):
                raise Broken(broken)
        write = self._write(caller.task_id, caller.step, call.arguments)
        key = call.global_id
        require(self._keys.setdefault((write, call.contract.name), key) == key, f"3: the write {write} had two keys")
        require(self._keys.setdefault(key, write) == write, f"3: the write {write} had the key of another")
        if call.contract.effect == "write":
            self.writes[write] += 1
            require(self.writes[write] <= 1 + self._approved_again[write], f"3: the write {write} was made twice")

    def tool_did_nothing(self, call):
        if call.contract.effect == "write":
            self.writes[self._write(call.caller.task_id, call.caller.step, call.arguments)] -= 1

    def _write(self, task_id, step, arguments):
        """A write that was undone is made again as a new one."""
        write = self._identify(task_id, step, arguments)
        return *write, self._undo.rounds[task_id][write]

    def _identify(self, task_id, step, arguments):
        """A task and its retries are one piece of work."""
        while earlier := self._retry_of[task_id]:
            task_id = earlier
        return task_id, step, values.canonical(arguments)

    def _packed(self, task_id, packed):
        journal = self.journals[task_id]
        if is_erased(packed):
            self._journaled(task_id, packed[-1:])
        else:
            require(packed == journal[: len(packed)], f"6: the journal of {task_id} changed as it was packed")

    def _journaled(self, task_id, stored):
        task, journal, assigned = self.tasks.setdefault(task_id, Task(task_id)), self.journals[task_id], []
        require(stored[0].number == len(journal) + 1, f"6: the journal of {task_id} forks or skips")
        journal += stored
        for sealed in stored:
            event = decode_event(sealed.kind, sealed.payload)
            require(not (task.ended and isinstance(event, events.Ended)), f"1: {task_id} ended twice")
            if isinstance(event, _STARTS):
                is_over = task.ended or ((task.cancel or task.undoing) and not task.steps[event.step].undoes)
                require(not is_over, f"4: {task_id} was over, and yet: {event}")
                require(task.paused_until is None, f"5: {task_id} was paused, and yet: {event}")
            fold_stored(task, sealed)
            for fault in () if self.history_lost else self._holders.faults(task, event):
                raise Broken(fault)
            self.history[task_id].append(event)
            for broken in self._undo.journaled(task, event, self._identify):
                raise Broken(broken)
            self._follow_calls(task_id, event, sealed.at)
            if isinstance(event, events.StepAssigned):
                assigned.append((task.steps[event.step], sealed.at))
            elif isinstance(event, events.Ended):
                require(event.code != "internal_error", f"{task_id}: {event.message}")
                fault = chain.first_fault(task_id, journal)
                require(fault is None, f"6: {task_id}: {fault}")
        task.touched.clear()
        return assigned

    def _follow_calls(self, task_id, event, at):
        match event:
            case events.Admitted():
                self._retry_of[task_id] = event.request.retry_of
            case events.CallRecorded():
                self._recorded[task_id, event.step].add(event.call.id)
            case events.AttemptFailed() | events.UndoFailed():  # A retry after a failure may read afresh.
                self._recorded[task_id, event.step].clear()
            case events.StepAssigned():
                attempt = (task_id, event.step, event.attempt)
                require(self.history_lost or attempt not in self._replayed, f"2: {attempt} was assigned twice")
                self._replayed[attempt] = set(self._recorded[task_id, event.step])
            case events.ReviewOpened():
                self._questions[event.review] = event.question
                given_at = self._given_at.get(event.question.run, math.inf) + self.skew_seconds
                given_at = math.inf if self.history_lost else given_at
                require(self.tasks[task_id].admitted_at <= given_at, f"3: {task_id} asked about a settled write")
            case events.ReviewAnswered() if event.answer.verdict == "answered":
                if run := self._questions[event.review].run:
                    self._given_at.setdefault(run, at)
            case events.ReviewAnswered() if event.answer.verdict == "approved" and not self.tasks[task_id].ended:
                if (question := self._questions[event.review]).kind == "in_doubt":
                    self._approved_again[self._write(task_id, event.step, question.arguments)] += 1

    def _claimed(self, entry):
        """A write starts when the ledger records its run."""
        if entry.state == "running" and entry.run not in self._claims:
            self._claims.add(entry.run)
            task = self.tasks[entry.task_id]
            step = task.steps[entry.step]
            require(
                step.undoes or not (task.cancel or task.undoing), f"4: a write of {task.id} started after its cancel"
            )
            require(step.attempt == entry.attempt, f"3: a superseded attempt of {task.id} started a write")

    def _check_priority(self, winner, at):
        partition = partition_of(winner.task.id, self._partitions)
        rank = winner.task.priority + (at - winner.task.admitted_at + 60 + self.skew_seconds) // self._ageing_seconds
        for task in self.tasks.values():
            if task.priority <= rank or not task.open or task.paused_until is not None or task.wait:
                continue
            for step in task.steps.values() if partition_of(task.id, self._partitions) == partition else ():
                backing_off = isinstance(step.wait, ForRetry) and step.wait.until > at - self.skew_seconds
                held = backing_off or isinstance(step.wait, ForOneOf)
                ready = step.phase is Phase.PENDING and not step.blockers and not held
                rival = len({(tuple(it.spec.skills), it.spec.tool, it.suspect) for it in (step, winner)}) == 1
                require(not (ready and rival), f"5: {winner.task.id} went ahead of {task.id}, which is more urgent")


def _check_replay(stored, live):
    require(list(stored.steps) == list(live.steps), f"The journal of {live.id} folds to other steps")
    for left, right in [(stored, live), *zip(stored.steps.values(), live.steps.values(), strict=True)]:
        values_of = _VALUES[type(left)]
        for name in _FIELDS[type(left)] if values_of(left) != values_of(right) else ():
            if (folded := getattr(left, name)) != (held := getattr(right, name)):
                same = msgspec.json.encode(folded) == msgspec.json.encode(held)
                require(same, f"The journal of {live.id} folds {left.id}.{name} to {folded}, and not {held}")
        if isinstance(left, Step) and (left.history or right.history):
            require(left.calls == right.calls, f"The journal of {live.id} folds {left.id} to other calls")
