"""What the steps of a running task have streamed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rich.text import Text

from jitney.cli.display.text import compact, joined, mark, one_line, out, safe
from jitney.client import Chunk

_TOOLS_SHOWN = 5
_MARKS = {"started": "running", "done": "succeeded", "failed": "failed"}


@dataclass(slots=True)
class _Output:
    text: str = ""
    tools: dict[str, Text] = field(default_factory=dict)
    value: Text = field(default_factory=Text)


class StepOutputs:
    def __init__(self, seen: Mapping[str, str] | None = None) -> None:
        self.seen = seen or {}
        """The text of each step that is on the screen already, and is not shown again."""
        self._steps: dict[str, _Output] = {}

    def add(self, chunk: Chunk) -> None:
        if chunk.kind == "reset" and chunk.data["all"]:
            self._steps.pop(chunk.step, None)
        elif chunk.kind in ("text", "reset", "tool", "value"):
            output = self._steps.setdefault(chunk.step, _Output())
            match chunk.kind, chunk.data:
                case "text", text:
                    output.text += text
                case "reset", _:
                    output.text = ""
                case "tool", {"name": str(name), "state": str(state)}:
                    line = mark(_MARKS.get(state, "")) + " " + one_line(name, "dim")
                    output.tools[str(chunk.data.get("id", name))] = line
                case _, value:
                    output.value = one_line(compact(value), "dim")

    def texts(self) -> dict[str, str]:
        return {step: output.text for step, output in self._steps.items() if self._unseen(step)}

    def unseen_texts(self) -> list[str]:
        return [text for step in self._steps if (text := self._unseen(step).strip())]

    def _unseen(self, step: str) -> str:
        text, seen = self._steps[step].text, self.seen.get(step, "")
        return "" if seen.startswith(text) else text.removeprefix(seen)

    def lines(self, height: int) -> list[Text]:
        """The last lines, as they wrap on this terminal."""
        lines: list[Text] = []
        for step, output in reversed(self._steps.items()):
            name = one_line(step, "bold") if len(self._steps) > 1 else Text()
            heading = joined(name, *list(output.tools.values())[-_TOOLS_SHOWN:], output.value)
            parts = (heading, safe(self._unseen(step)[-height * out.width :]))
            lines[:0] = [line for part in parts if part for line in part.wrap(out, out.width)]
            if len(lines) >= height:
                break
        return lines[-height:]
