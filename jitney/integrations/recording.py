"""What the adapters share: the declarations of a framework's tools, and which model's text the step streams."""

import difflib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal
from weakref import WeakKeyDictionary

from pydantic_core import to_jsonable_python

from jitney import Context, DefinitionError, JitneyError, ModelReply, Rejected, ToolError
from jitney.integrations import shared_state

Declaration = Literal["read", "idempotent", "write", "delegate"] | Mapping[str, Any]
"""A tool's effect, or the options of `ctx.record_tool`. A `delegate` is not recorded, since it makes recorded calls."""

Say = Callable[[str], Awaitable[None]]

_delegated: ContextVar[bool] = ContextVar("delegated", default=False)
_running_tool: ContextVar[str | None] = ContextVar("running_tool", default=None)

_CHANGED = "$changed"
"""The key under which a tool's changes to the run's shared object are recorded, beside its result."""


@dataclass
class _Step:
    """What holds for one run of a step, however many agents it runs."""

    text: str = ""
    speaker: object = None
    """The model call that is streaming. The text of others, which run beside it, waits until they end."""
    halt: JitneyError | None = None
    """Frameworks show a tool's errors to the model. After this one the model must not go on, so it is raised again."""
    failures: list[Exception] = field(default_factory=list)
    """Those that are not recorded, such as a model call's, so that a replay may not meet them."""
    skipped: list[tuple[str, shared_state.Digests, object]] = field(default_factory=list)
    """Each write that was replayed, with the changes that it once made to a shared object, and that object."""


_steps: WeakKeyDictionary[Context, _Step] = WeakKeyDictionary()


class Denied(Exception):
    """A person has refused a call, and it was not made. The model is told, and may go on."""


class Recording:
    def __init__(self, ctx: Context, tools: Mapping[str, Declaration] | None, stream: bool) -> None:
        self.ctx = ctx
        self._tools = {name: {"effect": it} if isinstance(it, str) else dict(it) for name, it in (tools or {}).items()}
        self._stream = stream
        self._step = _steps.setdefault(ctx, _Step())

    @property
    def streams(self) -> bool:
        """A sub-agent speaks to the agent that called it, and not to the task's reader."""
        return self._stream and not _delegated.get()

    def effect_of(self, tool: str) -> str:
        return str(self._tools.get(tool, {}).get("effect", "write"))

    def may_repeat(self, tool: str) -> bool:
        """Whether its declaration lets it run with no record and no gate."""
        return self.effect_of(tool) in ("read", "delegate") and not self._tools[tool].get("needs_approval")

    def refusal(self, message: str) -> DefinitionError:
        self._step.halt = error = DefinitionError(message)
        return error

    def check_hosted(self, tools: Iterable[str]) -> None:
        """These run inside the model's request, where no gate or ledger can reach."""
        for tool in tools:
            if not self.may_repeat(tool):
                raise self.refusal(
                    f"Tool {tool!r} is run by the provider or the framework, so its calls cannot be approved or kept "
                    f"from repeating. If it changes nothing, declare it with tools={{{tool!r}: 'read'}}. Otherwise "
                    "give the agent a function in its place."
                )

    def is_unrecorded(self, error: BaseException | None) -> bool:
        """A model must not be told of such an error. It would act on it, and a replay would go another way."""
        return error is not None and (error in self._step.failures or self.is_unrecorded(error.__cause__))

    async def model(
        self,
        name: str,
        ask: Callable[[Say], Awaitable[ModelReply]],
        *,
        prompt: object,
        instructions: object,
        text_of: Callable[[Any], str] | None,
    ) -> Any:
        """`ask` gives `Say` each piece of text. `text_of` finds it in a recorded reply, and is None if it is data."""
        step, me = self._step, object()
        is_heard = text_of is not None and self.streams

        async def say(piece: str) -> None:
            if is_heard and piece and step.speaker in (None, me):
                before, step.speaker = step.text if step.speaker else "", me
                await self._show(before + piece, anew=not before)

        async def call() -> ModelReply:
            return await ask(say)

        self._check_may_call()
        try:
            about = {"prompt": plain(prompt), "instructions": plain(instructions)}
            reply = await _settled(self.ctx.record_model(name, call, **about))
            if is_heard and text_of and step.speaker in (None, me) and (text := text_of(reply)):
                await self._show(text)
            return reply
        except Exception as error:
            step.failures.append(error)
            if step.speaker is me:
                await self._show("")
            raise
        finally:
            if step.speaker is me:
                step.speaker = None

    async def tool(
        self,
        name: str,
        arguments: Mapping[str, Any],
        run: Callable[[], Awaitable[Any]],
        *,
        key: str,
        shared: object = None,
        **own: Any,
    ) -> Any:
        """`run` returns JSON. `key` is the model's id for the call, and `own` has the framework's own options.

        `shared` is the object that the framework gives to all the tools of a run.
        """
        has_run = False

        async def call(**_: object) -> Any:
            nonlocal has_run
            has_run = True
            self._check_nothing_is_missing(name)
            before, token = shared_state.digests_of(shared), _running_tool.set(name)
            try:
                result = await run()
            finally:
                _running_tool.reset(token)
            changes = shared_state.changes_since(before, shared)
            return {_CHANGED: changes, "result": result} if changes or _has_changes(result) else result

        self._check_may_call()
        options = {"effect": "write"} | self._options_of(name) | own
        try:
            recorded = await _settled(self.ctx.record_tool(name, call, plain(arguments), key=key, **options))  # type: ignore[arg-type]
        except ToolError:
            self._check_may_call()
            raise
        except (Rejected, DefinitionError) as error:
            if isinstance(error, Rejected) and error.code in ("rejected", "expired"):
                raise Denied(str(error)) from None
            self._step.halt = error
            raise
        if not _has_changes(recorded):
            return recorded
        if not has_run and options["effect"] == "read":
            try:
                await run()  # Only for its changes. The model is given the result that it had before.
            except Exception as error:
                self._step.failures.append(error)
                raise
        elif not has_run:
            self._step.skipped.append((name, recorded[_CHANGED], shared))
        return recorded["result"]

    async def approve(self, name: str, arguments: Mapping[str, Any], *, key: str, always: bool = True) -> None:
        """Ask for a call's approval, without making it. Unless `always`, only if its declaration says so."""

        async def nothing() -> None:
            return None

        if always or self._tools.get(name, {}).get("needs_approval"):
            asked = {"needs_approval": True} if always else {}
            await self.tool(name, arguments, nothing, key=f"{key} approval", effect="read", **asked)

    async def delegate(self, run: Callable[[], Awaitable[Any]]) -> Any:
        token = _delegated.set(True)
        try:
            return await run()
        finally:
            _delegated.reset(token)

    def _options_of(self, tool: str) -> dict[str, Any]:
        """Tools may appear at any time, so a declaration's name cannot be checked. But a typo must not lose a guard."""
        if tool in self._tools:
            return self._tools[tool]
        guarded = [name for name, options in self._tools.items() if options.get("needs_approval")]
        for name in difflib.get_close_matches(tool, guarded, n=1, cutoff=0.8):
            raise self.refusal(
                f"Tool {tool!r} is not declared, and {name!r} needs approval. Correct that name, or declare both."
            )
        return {}

    def _check_may_call(self) -> None:
        if self._step.halt:
            raise self._step.halt
        if tool := _running_tool.get():
            raise self.refusal(
                f"Tool {tool!r} calls a model or another tool, which a replay would skip. If that is all that it does, "
                f"declare it with tools={{{tool!r}: 'delegate'}}."
            )

    def _check_nothing_is_missing(self, tool: str) -> None:
        """The error is a `ToolError`, which says that nothing was done, so that the call is not left in doubt."""
        for earlier, changes, shared in self._step.skipped:
            if fields := shared_state.missing(changes, shared):
                refusal = self.refusal(
                    f"Tool {tool!r} was not run. Before the step was resumed, {earlier!r} changed "
                    f"{', '.join(map(repr, fields))} in the run's context or deps, and that change is gone. Pass the "
                    f"data on in its result. If it changes nothing else, declare it with tools={{{earlier!r}: 'read'}}."
                )
                raise ToolError(str(refusal))

    async def _show(self, text: str, *, anew: bool = False) -> None:
        """Make the step's text exactly this."""
        shown, self._step.text = self._step.text, text
        if shown and (anew or not text.startswith(shown)):
            await _settled(self.ctx.emit(kind="reset"))
            shown = ""
        if rest := text[len(shown) :]:
            await _settled(self.ctx.emit(rest))


def plain(value: object) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)


def _has_changes(recorded: object) -> bool:
    return isinstance(recorded, dict) and _CHANGED in recorded


async def _settled(call: Any) -> Any:
    """In a plain `def` agent the framework has a loop of its own, where the context's calls block."""
    return await call if inspect.isawaitable(call) else call
