"""What goes wrong, and the operator who starts processes again."""

import asyncio

from tests.simulation import restores
from tests.simulation.network import POINTS

KINDS = ["kill", "freeze", "leave", "join", "cut", "outage", "step_clock"]
RESTORES = 0.15
"""The share of seeds whose store may go back in time. It is small, since most promises cannot be checked after that."""

_FOR_GOOD_SECONDS = 3_600
_CUTS = [
    ("cut from the bus", "bus", "cut_until"),
    ("deaf to the bus", "bus", "deaf_until"),
    ("mute on the bus", "bus", "mute_until"),
    ("cut from the store", "store", "cut_until"),
    ("deaf to the store", "store", "deaf_until"),
]


class Faults:
    def __init__(self, crew, app, chance):
        self.cut_for_good = []
        """These processes run on, and the operator starts others beside them."""
        self._crew = crew
        self._chance = chance
        self._loop = asyncio.get_running_loop()
        self._roles = {
            "supervisor": (lambda: crew.supervisor(restores.loss_to_accept(crew)), chance.randint(1, 3)),
            "worker": (lambda: crew.worker(app), chance.randint(1, 3)),
            "tools": (lambda: crew.tools(app), chance.randint(1, 2)),
            "runner": (crew.tool_runner, 1),
            "memory": (crew.memory, 1),
        }
        # Each seed has a few kinds of fault and not all, which reaches deeper into each.
        kinds = [getattr(self, f"_{kind}") for kind in KINDS]
        self._kinds = chance.sample(kinds, chance.randint(1, len(kinds)))
        self._kinds += [self._trap] * len(self._kinds)
        self._backup = None
        if chance.random() < RESTORES:
            self._kinds += [self._go_back] * (len(self._kinds) // 2)

    def restore(self):
        for role, (start, wanted) in self._roles.items():
            for _ in range(wanted - sum(node not in self.cut_for_good for node in self._crew.staying(role))):
                self._crew.note(f"start {start().name}")

    def strike(self):
        role = self._chance.choices(list(self._roles), [5, 4, 3, 0.5, 0.5])[0]
        if nodes := self._crew.staying(role):
            self._chance.choice(self._kinds)(self._chance.choice(nodes))

    def end(self):
        self._crew.note("calm")
        self._crew.weather.clear()
        for node in self._crew.nodes:
            node.traps.clear()

    def _kill(self, node):
        self._note("kill", node)
        node.kill()

    def _freeze(self, node):
        self._note("freeze", node, seconds := self._a_while())
        node.freeze()
        self._loop.call_later(seconds, node.thaw, context=self._loop.outside)

    def _trap(self, node):
        """Workers never commit, and only a supervisor commits to several shards at once."""
        point = self._chance.choice(POINTS if node.name.startswith(("supervisor", "tools")) else POINTS[-2:])
        fault = self._chance.choice([self._kill, self._freeze])
        node.traps[point] = lambda: (self._crew.note(f"{node.name} is {point}"), fault(node))

    def _leave(self, node):
        self._note("leave", node)
        node.leave()

    def _join(self, node):
        role = node.name.split()[0]
        if len(self._crew.staying(role)) < 3:
            self._note("join", self._roles[role][0]())

    def _cut(self, node):
        fault, server, until = self._chance.choice(_CUTS[:3] if node.name.startswith(("worker", "runner")) else _CUTS)
        if node in self.cut_for_good:
            return
        seconds = self._a_while()
        if self._chance.random() < 0.3:
            seconds = _FOR_GOOD_SECONDS
            self.cut_for_good.append(node)
            self._crew.weather.tally["cut for good"] += 1
        self._note(fault, node, seconds)
        setattr(getattr(node, server).link, until, self._loop.time() + seconds)

    def _outage(self, _):
        server, seconds = self._chance.choice(["broker", "database", "model"]), self._a_while()
        self._note(f"outage of the {server}", None, seconds)
        getattr(self._crew, server).down_until = self._loop.time() + seconds

    def _step_clock(self, node):
        """Far enough to pass any lease or back-off, and not as far as a deadline."""
        error = self._chance.choice([-1, 1]) * self._chance.choice([2, 20, 90])
        self._note("clock step", node, error - node.clock_error)
        node.clock_error = error
        promises = self._crew.promises
        promises.skew_seconds = max(promises.skew_seconds, 2 * abs(error))

    def _go_back(self, _):
        """The first time it only makes the copy."""
        if self._backup is None:
            self._note("back up the store", None)
            self._backup = restores.copy_of(self._crew.database.tables)
        elif not self._crew.promises.history_lost:
            self._note("restore the store", None)
            restores.restore(self._crew, self._backup)

    def _a_while(self):
        """Well within a lease, or well beyond it."""
        return self._chance.choice([self._chance.uniform(0.2, 3), self._chance.uniform(5, 12)])

    def _note(self, fault, node, seconds=None):
        self._crew.weather.tally[fault] += 1
        self._crew.note(f"{fault} {node.name if node else ''} {f'for {seconds:.1f} s' if seconds else ''}")
