"""Follows a graph's run through LangChain's callbacks, and stops what a replay could not repeat."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from jitney.integrations.langgraph.graph_run import GraphRun

MARK = "jitney_recorded"
"""In the metadata of a model or a tool that has been given to `durable`."""


class Watcher(BaseCallbackHandler):
    raise_error = True
    run_inline = True

    def __init__(self, state: GraphRun) -> None:
        self._state, self._recording = state, state.recording
        self._nodes: dict[UUID | None, str] = {}
        """The checkpoint namespace of the node that each of LangChain's runs is part of."""
        self._started: set[tuple[UUID | None, str]] = set()
        """Each node, with the run of the graph that started it. A graph that is resumed has a new run."""
        self._errors: dict[str, BaseException] = {}

    def on_chain_start(
        self, serialized: dict[str, Any], inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **about: Any
    ) -> None:
        metadata = about.get("metadata") or {}
        node = self._nodes[run_id] = metadata.get("langgraph_checkpoint_ns", "")
        if self._nodes.get(parent_run_id, node) == node:  # It is a part of a node, and not its start.
            return
        self._state.paths[node] = metadata.get("langgraph_path")
        # A node's own retry would make new calls, and so write again. The step's retry replays the recorded ones.
        if (parent_run_id, node) in self._started and self._state.has_written(node):
            error = self._errors.get(node)
            raise RuntimeError(f"Node {metadata.get('langgraph_node')!r} failed after a write: {error!r}") from error
        self._started.add((parent_run_id, node))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self._errors[self._nodes.get(run_id, "")] = error

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, **about: Any) -> None:
        self.on_llm_start(serialized, [], **about)

    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], **about: Any) -> None:
        if not (about.get("metadata") or {}).get(MARK):
            raise self._recording.refusal(
                f"Model {serialized.get('name')} is not recorded. Use durable(model) in its place."
            )

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **about: Any) -> None:
        name = serialized["name"]
        # Not even a read is let through: it may give a replay another result, and the model would be asked again.
        is_free = self._recording.effect_of(name) == "delegate" and self._recording.may_repeat(name)
        if not ((about.get("metadata") or {}).get(MARK) or is_free):
            raise self._recording.refusal(
                f"Tool {name!r} is not recorded. Use durable(tool) in its place. If it changes only the graph's "
                "state, or calls a sub-agent, declare it as 'delegate'."
            )
