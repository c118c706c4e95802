"""The lines of the keys whose home is one partition. A key that nobody wants takes no memory and no row."""

from collections import OrderedDict

from jitney_core.tasks.keys import Key, Place
from jitney_core.tasks.repository.key_lines import LineChanges, Places


class Line:
    """Places by task id, oldest first. A plain dict would get slow to find its first item as the front is removed."""

    __slots__ = ("arriving", "lined_up")

    def __init__(self) -> None:
        self.lined_up: OrderedDict[str, Place] = OrderedDict()
        """The holder, and then those that wait."""
        self.arriving: OrderedDict[str, Place] = OrderedDict()
        """The first of these is not confirmed yet, and the rest came after it."""

    @property
    def holder(self) -> str:
        return next(iter(self.lined_up), "")

    def place_of(self, task_id: str) -> Place | None:
        return self.lined_up.get(task_id) or self.arriving.get(task_id)


class KeyLines:
    def __init__(self, places: Places) -> None:
        self.by_key: dict[Key, Line] = {}
        self._changes = LineChanges()
        for (key, task_id), place in sorted(places.items(), key=lambda item: item[1].number):
            self.put(key, task_id, place)
        self.take_changes()  # They are stored already.

    def place_of(self, key: Key, task_id: str) -> Place | None:
        line = self.by_key.get(key)
        return line.place_of(task_id) if line else None

    def put(self, key: Key, task_id: str, place: Place) -> None:
        """Add a place at the back, or note that it has changed."""
        line = self.by_key.get(key) or self.by_key.setdefault(key, Line())
        if place.lined_up:
            line.arriving.pop(task_id, None)
            line.lined_up[task_id] = place
            if line.holder == task_id:
                self._changes.holders[key] = task_id
        else:
            line.arriving[task_id] = place
        self._changes.places[key, task_id] = place

    def remove(self, key: Key, task_id: str) -> None:
        line = self.by_key[key]
        held = line.holder == task_id
        del (line.lined_up if task_id in line.lined_up else line.arriving)[task_id]
        self._changes.places[key, task_id] = None
        if held:
            self._changes.holders[key] = line.holder or None
        if not (line.lined_up or line.arriving):
            del self.by_key[key]

    def take_changes(self) -> LineChanges | None:
        if not self._changes.places:
            return None
        changes, self._changes = self._changes, LineChanges()
        return changes
