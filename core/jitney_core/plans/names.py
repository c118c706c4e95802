"""What the name of a tool, a playbook or an agent means when several apps share a namespace.

The first of these that fits decides:

1. The app that uses the name has one of that name.
2. It is a full name, such as `billing.notify`.
3. One app has one of that name. If several do, the name is refused.

An app that is away counts like one that is running, so a name does not change its meaning during a restart.
"""

from collections.abc import Iterable, Mapping
from typing import Final, Generic, NamedTuple, TypeVar

from jitney_core.errors import InputError

T = TypeVar("T")


class AmbiguousName(InputError):
    code: Final = "ambiguous_name"


class FullName(NamedTuple):
    app: str
    name: str

    def __str__(self) -> str:
        return f"{self.app}.{self.name}"


class Names(Generic[T]):
    """The things of one kind. In every method, `home` is the app that uses the name, if an app does."""

    def __init__(self, kind: str, things: Mapping[FullName, T]) -> None:
        self.things = things
        self._kind = kind
        self._bare = _grouped((full.name, full) for full in things)
        self._full = _grouped((str(full), full) for full in things)

    def meanings(self, name: str, home: str = "") -> list[FullName]:
        if (own := FullName(home, name)) in self.things:
            return [own]
        return self._full.get(name) or self._bare.get(name, [])

    def resolve(self, name: str, home: str = "") -> FullName | None:
        """None if no app has it. Raises `AmbiguousName`."""
        meanings = self.meanings(name, home)
        if len(meanings) > 1:
            choices = " or ".join(repr(str(full)) for full in sorted(meanings))
            raise AmbiguousName(
                f"Several apps have the {self._kind} {name!r}. Write {choices}, or retire an app that is gone."
            )
        return meanings[0] if meanings else None

    def get(self, name: str, home: str = "") -> T | None:
        """Raises `AmbiguousName`."""
        full = self.resolve(name, home)
        return self.things[full] if full else None

    def shortest(self, full: FullName, home: str = "") -> str:
        """The bare name if that means this thing, and otherwise the full one."""
        return full.name if self.meanings(full.name, home) == [full] else str(full)

    def shorten(self, name: str, home: str = "") -> str:
        """The shortest name, outside any app, for what this one means. One that means none or several stays."""
        meanings = self.meanings(name, home)
        return self.shortest(meanings[0]) if len(meanings) == 1 else name


def _grouped(pairs: Iterable[tuple[str, FullName]]) -> dict[str, list[FullName]]:
    groups: dict[str, list[FullName]] = {}
    for name, full in pairs:
        groups.setdefault(name, []).append(full)
    return groups
