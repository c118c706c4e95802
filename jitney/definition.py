"""What an app declares: its tools, agents, playbooks and lifespans. Roles host this, and `App` adds running it."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypeVar, Unpack, overload

from jitney.lifespans import Lifespan
from jitney_core.errors import DefinitionError
from jitney_core.plans.builder import playbook_from_function
from jitney_core.plans.declarations import Declarations, name_of
from jitney_core.plans.model import Confirm, Playbook
from jitney_core.plans.parsing import located, parse_name
from jitney_core.plans.playbook_files import read_playbooks
from jitney_core.plans.schedule import Schedule
from jitney_core.plans.schedule_parsing import parse_schedule
from jitney_core.process.clock import Duration
from jitney_core.settings import Settings
from jitney_core.tasks.calls import TOOL_SKILL
from jitney_core.tasks.reviews import USER
from jitney_tools.contracts.options import ToolOptions
from jitney_tools.sources.python import PythonTool
from jitney_workers.agent_loop.declaration import ModelAgentOptions, model_agent
from jitney_workers.agents import Agent, Skills

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_PLAYBOOK_SUFFIXES = (".yaml", ".yml", ".json")


class AppDefinition:
    def __init__(self, name: str, *, version: str | int = "1") -> None:
        self.name = parse_name(name)
        self.version = parse_name(str(version))
        self.declared = Declarations(self.name)
        self.tools: dict[str, PythonTool] = {}
        self.agents: dict[str, Agent] = {}
        self.prompts: dict[str, tuple[str, list[str]]] = {}
        """Each model agent's instructions, and the names and patterns of its tools."""
        self.playbooks: dict[str, Playbook] = {}
        self.lifespans: list[Lifespan] = []

    def __repr__(self) -> str:
        return f"App({self.name!r}, version={self.version!r})"

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Declare a tool. Its schema comes from the type hints, and its description from the docstring."""
        if function is None:
            return partial(self.tool, **options)
        with self.declared.active():
            tool = PythonTool(function, **options)
        self._add("tool", self.tools, tool.name, tool)
        self.declared.add_tool(tool.name, tool.signature)
        return function

    @overload
    def agent(
        self, function: F, /, *, name: str | None = None, skills: Skills | None = None, capacity: int = 8
    ) -> F: ...
    @overload
    def agent(
        self, /, *, name: str | None = None, skills: Skills | None = None, capacity: int = 8
    ) -> Callable[[F], F]: ...
    def agent(
        self, function: Any = None, /, *, name: str | None = None, skills: Skills | None = None, capacity: int = 8
    ) -> Any:
        """Declare an agent, which runs `capacity` steps at a time. Without `skills`, its name is its one skill."""
        if function is None:
            return partial(self.agent, name=name, skills=skills, capacity=capacity)
        name = _name_of("agent", function, name)
        agent = Agent(function, name=name, skills={name: 1.0} if skills is None else skills, capacity=capacity)
        self._add("agent", self.agents, name, agent)
        return function

    def model_agent(self, name: str, **options: Unpack[ModelAgentOptions]) -> None:
        """Declare an agent that is a language model in a loop, with `instructions`, `tools` and limits."""
        with self.declared.active():
            self._add("agent", self.agents, parse_name(name), model_agent(name, options))
            self.prompts[name] = options["instructions"], [name_of("tool", it) for it in options.get("tools") or ()]

    def remote_agent(
        self,
        name: str,
        *,
        url: str,
        skills: Skills | None = None,
        capacity: int = 64,
        headers: Mapping[str, str] | None = None,
        metadata: Mapping[str, object] | None = None,
        questions_to: str = USER,
        effect: Literal["write", "idempotent"] = "write",
        needs_approval: str | bool = False,
        timeout: Duration | None = None,
    ) -> None:
        """Declare an agent that runs elsewhere and speaks A2A. Its card is under `url`.

        Its messages are calls of the tool `NAME_send`, to which `effect`, `needs_approval` and `timeout` apply. Say
        "idempotent" only of an agent that starts nothing for a message id that it has seen before.
        """
        label = f"Remote agent {parse_name(name)!r}"
        if not find_spec("a2a"):
            raise DefinitionError(f"{label} needs the `a2a` extra: pip install 'jitney[a2a]'")
        if effect not in ("write", "idempotent"):
            raise DefinitionError(f"{label}: effect is {effect!r}. Give write or idempotent.")
        from jitney.a2a.remote_agent import RemoteAgent

        remote = RemoteAgent(name, url, headers or {}, metadata or {}, questions_to)
        self.agent(remote.run, name=name, skills=skills, capacity=capacity)
        own_calls = f"caller.agent == {json.dumps(name, ensure_ascii=False)}"
        undo_steps = f"caller.agent == '{TOOL_SKILL}'"
        self.tool(remote.cancel, name=f"{name}_cancel", effect="idempotent", allow=f"{own_calls} || {undo_steps}")
        self.tool(
            remote.send,
            name=f"{name}_send",
            allow=own_calls,
            undo=remote.cancel,
            effect=effect,
            needs_approval=needs_approval,
            timeout=timeout,
        )

    @overload
    def playbook(
        self,
        function: F,
        /,
        *,
        name: str | None = None,
        examples: Sequence[str] = (),
        confirm: Confirm = "auto",
        schedule: Schedule | str | None = None,
    ) -> F: ...
    @overload
    def playbook(
        self,
        /,
        *,
        name: str | None = None,
        examples: Sequence[str] = (),
        confirm: Confirm = "auto",
        schedule: Schedule | str | None = None,
    ) -> Callable[[F], F]: ...
    def playbook(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        examples: Sequence[str] = (),
        confirm: Confirm = "auto",
        schedule: Schedule | str | None = None,
    ) -> Any:
        """Declare a playbook. The function runs once, now. Free text is routed to it if it is like the `examples`.

        A task that was inferred from text waits for its sender before its first write: always if `confirm` is True,
        never if it is False, and by default unless the text is a plain request.

        With a `schedule`, which may be just a cron expression, supervisors also start it at each of those times.
        """
        if function is None:
            return partial(self.playbook, name=name, examples=examples, confirm=confirm, schedule=schedule)
        name = _name_of("playbook", function, name)
        with self.declared.active():
            playbook = playbook_from_function(function, name=name, examples=examples, confirm=confirm)
        if schedule is not None:
            with located(prefix=f"Playbook {name!r}: Its schedule: "):
                playbook.schedule = parse_schedule(schedule, playbook.parameters)
        self._add("playbook", self.playbooks, name, playbook)
        self.declared.functions["playbook"][name] = function
        return function

    def lifespan(self, function: F | None = None, /) -> F:
        """Declare a generator that opens what agents and tools need, yields once, and closes it.

        It runs in each process that hosts them, before any of them does. It may take a client, to seed memory.
        """
        if function is None:
            return self.lifespan  # type: ignore[return-value]
        self.lifespans.append(Lifespan(function))
        return function

    def include(self, source: "AppDefinition | str | os.PathLike[str]") -> None:
        """Add all that another app has declared so far, or the playbooks in a YAML or JSON file or a folder of them."""
        if isinstance(source, str | os.PathLike):
            for path in _playbook_files(Path(source)):
                for playbook in read_playbooks(path):
                    self._add("playbook", self.playbooks, playbook.name, playbook, origin=f"{path}: ")
                    self.declared.functions["playbook"][playbook.name] = None
            return
        if not isinstance(source, AppDefinition):
            raise DefinitionError(f"{source!r} cannot be included. Give an App, or the path of playbook files.")
        for name, tool in source.tools.items():
            self._add("tool", self.tools, name, tool)
        for name, agent in source.agents.items():
            self._add("agent", self.agents, name, agent)
        for name, playbook in source.playbooks.items():
            self._add("playbook", self.playbooks, name, playbook)
        self.declared.include(source.declared)
        self.prompts |= source.prompts
        self.lifespans += [lifespan for lifespan in source.lifespans if lifespan not in self.lifespans]

    def _add(self, kind: str, declared: dict[str, T], name: str, new: T, origin: str = "") -> None:
        if declared.setdefault(name, new) is not new:  # The same one may come through two included apps.
            raise DefinitionError(f"{origin}App {self.name!r} already has the {kind} {name!r}. Give each its own name.")


def settings_app_name() -> str:
    """For the app that the settings' tools and agents make, where there is no other."""
    return re.sub(r"\W", "_", f"{Path.cwd().name[:100]}_agents", flags=re.ASCII)


def with_agents_from(settings: Settings, app: AppDefinition) -> AppDefinition:
    """The app, and beside its own agents those of the `[agents]` table."""
    if not settings.agents:
        return app
    whole = AppDefinition(app.name, version=app.version)
    whole.agents = {name: model_agent(name, options) for name, options in settings.agents.items()}
    whole.prompts = {name: (options.instructions, options.tools) for name, options in settings.agents.items()}
    whole.include(app)
    return whole


def _name_of(kind: str, function: object, name: str | None) -> str:
    if not callable(function):
        raise DefinitionError(f"@app.{kind} takes a function, and {function!r} is not one. To name it, write name=.")
    if name is None:
        name = getattr(function, "__name__", "<unnamed>")
        if not name.isidentifier():
            raise DefinitionError(f"The {kind} {name!r} has no name of its own. Give it one with name=.")
    return parse_name(name)


def _playbook_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _PLAYBOOK_SUFFIXES
        and file.is_file()
        # Editors leave hidden copies, and Kubernetes mounts each file again under `..data`.
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise DefinitionError(f"{path} holds no playbook file. One ends in {', '.join(_PLAYBOOK_SUFFIXES)}.")
    return files
