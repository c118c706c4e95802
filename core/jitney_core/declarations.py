"""Which tool or playbook a function object stands for.

A function is known by what it is, and not by what it is called: `live.pay` and `sandbox.pay` are two tools, and a
function that was never declared is none.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from jitney_core.errors import DefinitionError, shorten
from jitney_core.names import FullName

Kind = Literal["tool", "playbook"]

_apps: "weakref.WeakKeyDictionary[Declarations, None]" = weakref.WeakKeyDictionary()
"""Every app of this process, oldest first."""

_speaking: ContextVar["Declarations | None"] = ContextVar("speaking", default=None)


class Declarations:
    """The functions that one app has declared."""

    def __init__(self, app: str) -> None:
        self.app = app
        self.functions: dict[Kind, dict[str, Callable[..., Any] | None]] = {"tool": {}, "playbook": {}}
        """A playbook from a file has none."""
        self._included: set[str] = set()
        _apps[self] = None

    def include(self, other: "Declarations") -> None:
        self._included |= {other.app, *other._included}
        for kind, functions in other.functions.items():
            self.functions[kind] |= functions

    def local(self, kind: Kind, name: str) -> str:
        """What an included app calls `billing.notify` is this app's own `notify`."""
        for app in sorted(self._included):
            if name.startswith(f"{app}.") and (rest := name.removeprefix(f"{app}.")) in self.functions[kind]:
                return rest
        return name

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """While this app's code runs, a function that several apps have declared stands for this app's."""
        token = _speaking.set(self)
        try:
            yield
        finally:
            _speaking.reset(token)

    def _name_of(self, kind: Kind, function: object) -> FullName | None:
        # Each look at a bound method makes a new object, which equals the others of the same instance.
        names = [name for name, declared in self.functions[kind].items() if declared == function]
        if len(names) > 1:
            raise DefinitionError(
                f"App {self.app!r} has declared {_show(function)} as each of the {kind}s {', '.join(names)}. "
                "Give the name of the one that you mean."
            )
        return FullName(self.app, names[0]) if names else None


def name_of(kind: Kind, target: object) -> Any:
    """The name that means a function from here. Anything else is left for the caller to judge."""
    if not callable(target):
        return target
    home = _speaking.get()
    if home and (own := home._name_of(kind, target)):
        return own.name
    found = _declared(kind, target)
    # Which of several apps is deployed is not known here, so their common name is left to the namespace.
    return found[-1].name if len(set(found)) > 1 else str(found[-1])


def bare_name_of(kind: Kind, target: object) -> Any:
    """As `name_of`, for a place that is about one app only."""
    return _declared(kind, target)[-1].name if callable(target) else target


def is_contested(kind: Kind, function: object) -> bool:
    """Whether an app of this process has given the function's name to something else."""
    name = bare_name_of(kind, function)
    return any(app.functions[kind].get(name, function) != function for app in list(_apps))


def _declared(kind: Kind, function: object) -> list[FullName]:
    having = {app: full for app in list(_apps) if (full := app._name_of(kind, function))}
    if not having:
        raise DefinitionError(
            f"{_show(function)} has not been declared as a {kind}. Give the very function that @app.{kind} was given, "
            f"once it has been declared, or the {kind}'s name."
        )
    included = {name for app in having for name in app._included - {app.app}}
    return [full for full in having.values() if full.app not in included] or list(having.values())


def _show(function: object) -> str:
    """Never its repr, which would show what is bound to it."""
    return shorten(repr(getattr(function, "__qualname__", type(function).__name__)), 200)
