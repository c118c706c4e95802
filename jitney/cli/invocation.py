"""What every command shares: the settings flags, `--json`, the event loop, and how errors end it."""

import asyncio
import importlib
import inspect
import shlex
import signal
import sys
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, TypeVar

import typer

from jitney.cli.exits import INTERRUPTED, explained
from jitney_core.errors import without_password

if TYPE_CHECKING:
    from jitney.client import Client
    from jitney_core.settings import Settings

T = TypeVar("T")
Command = Callable[Concatenate["Invocation", ...], Coroutine[Any, Any, int | None]]

_SETTINGS_FLAGS = {
    "app": ("APP", "module:attribute, or the path of a .py file."),
    "bus": ("URL", "kafka://host:9092 or sqlite:///folder."),
    "store": ("URL", "redis://host:6379, postgresql://host/database or sqlite:///folder."),
    "namespace": ("NAME", "Keeps crews that share a bus apart."),
}


@dataclass(frozen=True)
class Invocation:
    settings: "Settings"
    flags: Mapping[str, str]
    """The settings that were given on the command line."""
    json: bool

    def client(self) -> AbstractAsyncContextManager["Client"]:
        from jitney.client import open_client

        return open_client(self.settings)

    def reply(self, value: T, plain: str | Callable[[T], None]) -> None:
        """Print the value under `--json`. Otherwise `plain` is the text, or a function that shows the value."""
        from jitney.cli.display.text import safe, show, show_json

        if self.json:
            show_json(value)
        elif isinstance(plain, str):
            show(safe(plain))
        else:
            plain(value)

    def reply_list(
        self,
        items: Sequence[T],
        show: Callable[[Sequence[T]], None],
        empty: str,
        fields: Callable[[T], object] | None = None,
    ) -> None:
        """Print the items, or their `fields`, under `--json`. Otherwise show them, or say `empty` if there are none."""
        from jitney.cli.display.text import note, show_json

        if self.json:
            show_json([fields(item) for item in items] if fields else items)
        elif items:
            show(items)
        else:
            note(empty)

    def suggest(self, *words: str) -> str:
        """A command for the user to type next, with the flags that lead to the same crew."""
        flags = (word for name, value in self.flags.items() for word in (f"--{name}", without_password(value)))
        return shlex.join(["jitney", *words, *flags])


def treat_sigterm_as_ctrl_c(task: asyncio.Task[Any] | None = None) -> None:
    """SIGTERM cancels the task, by default the current one. Roles then stop in order, and a write can finish."""
    task = task or asyncio.current_task()
    assert task
    with suppress(NotImplementedError):  # Windows.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)


class Commands(typer.Typer):
    def add(
        self, name: str | None = None, *, log_level: str = "warning", **options: Any
    ) -> Callable[[Command], object]:
        """Declare a coroutine as a command. It takes an Invocation first, and may return an exit code.

        `log_level` holds unless the settings name one. The `options` are those of `Typer.command`.
        """
        return lambda function: self.command(name, **options)(_adapted(function, log_level))


def _adapted(function: Command, log_level: str) -> Callable[..., None]:
    def invoke(*, json: bool, **arguments: Any) -> None:
        _import_structlog_without_rich()
        from jitney_core.process import logs
        from jitney_core.settings import load_settings

        flags = {name: value for name in _SETTINGS_FLAGS if (value := arguments.pop(name)) is not None}
        try:
            with explained(as_json=json):
                settings = load_settings(**flags)
                logs.configure(settings.log_level if "log_level" in settings.model_fields_set else log_level)
                with asyncio.Runner(loop_factory=_new_loop) as runner:
                    code = runner.run(function(Invocation(settings, flags, json), **arguments))
        except (KeyboardInterrupt, asyncio.CancelledError):
            code = INTERRUPTED
        raise typer.Exit(code or 0)

    _, *own = inspect.signature(function).parameters.values()
    shared = [
        _flag("json", Annotated[bool, typer.Option("--json", help="Print JSON.")], False),
        *(
            _flag(name, Annotated[str | None, typer.Option(f"--{name}", metavar=metavar, help=about)], None)
            for name, (metavar, about) in _SETTINGS_FLAGS.items()
        ),
    ]
    invoke.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    invoke.__name__, invoke.__doc__ = function.__name__, function.__doc__
    return invoke


def _import_structlog_without_rich() -> None:
    """It would load Rich's tracebacks, which no command uses and which take a tenth of a quick one's time."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("structlog")
        finally:
            del sys.modules["rich"]


def _flag(name: str, annotation: Any, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
