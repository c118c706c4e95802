"""Which tool or playbook a function object stands for.

A function is known by what it is, and not by what it is called: `live.pay` and `sandbox.pay` are two tools, and a
function that was never declared is none.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from msgspec.structs import replace

from jitney_core.errors import DefinitionError, shorten
from jitney_core.plans.model import PlanSpec
from jitney_core.plans.names import FullName
from jitney_core.values.functions import Function

Kind = Literal["tool", "playbook"]

_apps: "weakref.WeakKeyDictionary[Declarations, None]" = weakref.WeakKeyDictionary()
"""Every app of this process, oldest first."""

_active_app: ContextVar["Declarations | None"] = ContextVar("active_app", default=None)


class Declarations:
    """The functions that one app has declared."""

    def __init__(self, app: str) -> None:
        self.app = app
        self.tools: dict[str, Function] = {}
        self.functions: dict[Kind, dict[str, Callable[..., Any] | None]] = {"tool": {}, "playbook": {}}
        """A playbook from a file has none."""
        self._included: set[str] = set()
        _apps[self] = None

    def add_tool(self, name: str, signature: Function) -> None:
        self.tools[name], self.functions["tool"][name] = signature, signature.function

    def include(self, other: "Declarations") -> None:
        self._included |= {other.app, *other._included}
        self.tools |= other.tools
        for kind, functions in other.functions.items():
            self.functions[kind] |= functions

    def local(self, kind: Kind, name: str) -> str:
        """Once this app has included `billing`, the name `billing.notify` means its own `notify`."""
        for app in sorted(self._included):
            if name.startswith(f"{app}.") and (rest := name.removeprefix(f"{app}.")) in self.functions[kind]:
                return rest
        return name

    def adopt(self, plan: PlanSpec) -> PlanSpec:
        """The plan as this app's, with `local` names."""
        steps = [
            replace(
                step,
                tool=step.tool and self.local("tool", step.tool),
                playbook=step.playbook and self.local("playbook", step.playbook),
            )
            for step in plan.steps
        ]
        return replace(plan, steps=steps, app=self.app)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Enter this around the app's code, so that a function that several apps have declared means this app's."""
        before = _active_app.get()
        _active_app.set(self)
        try:
            yield
        finally:
            _active_app.set(before)

    def _name_of(self, kind: Kind, function: object) -> str | None:
        # Each look at a bound method makes a new object, which equals the others of the same instance.
        names = [name for name, declared in self.functions[kind].items() if declared == function]
        if len(names) > 1:
            raise DefinitionError(
                f"App {self.app!r} has declared {_show(function)} as each of the {kind}s {', '.join(names)}. "
                "Give the name of the one that you mean."
            )
        return names[0] if names else None


def name_of(kind: Kind, target: object) -> Any:
    """The name that means a function: bare in its own app, and otherwise full. Anything else is left as it is."""
    if not callable(target):
        return target
    found = _declarations(kind, target)
    app, name = found[-1]
    # Which of several apps is deployed is not known here, so their common name is left for the namespace to decide.
    return name if app is _active_app.get() or len({it.app for it, _ in found}) > 1 else str(FullName(app.app, name))


def short_name_of(kind: Kind, target: object) -> Any:
    """As `name_of`, but bare unless another app of this process has given that name to something else."""
    if not callable(target):
        return target
    app, name = _declarations(kind, target)[-1]
    rivals = (it for it in list(_apps) if it.app != app.app and it.functions[kind].get(name, target) != target)
    return name_of(kind, target) if any(rivals) else name


def bare_name_of(kind: Kind, target: object) -> Any:
    return _declarations(kind, target)[-1][1] if callable(target) else target


def signature_of(tool: object) -> Function | None:
    """Of a tool's function, or of a name of the app whose code is running."""
    if callable(tool):
        app, name = _declarations("tool", tool)[-1]
        return app.tools[name]
    return home.tools.get(str(tool)) if (home := _active_app.get()) else None


def _declarations(kind: Kind, function: object) -> list[tuple[Declarations, str]]:
    if (home := _active_app.get()) and (name := home._name_of(kind, function)):
        return [(home, name)]
    found = [(app, name) for app in list(_apps) if (name := app._name_of(kind, function))]
    if not found:
        raise DefinitionError(
            f"{_show(function)} has not been declared as a {kind}. Give the very function that @app.{kind} was given, "
            f"once it has been declared, or the {kind}'s name."
        )
    included = {other for app, _ in found for other in app._included - {app.app}}
    return [it for it in found if it[0].app not in included] or found


def _show(function: object) -> str:
    """Never its repr, which would show what is bound to it."""
    return shorten(repr(getattr(function, "__qualname__", type(function).__name__)), 200)
