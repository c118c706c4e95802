"""What one attempt has emitted so far, kept for readers who come late."""

from collections.abc import Callable, Iterable

import msgspec

from jitney_core import limits
from jitney_core.crew.watching import EmittedKind, Piece
from jitney_core.values import Json

_PIECE_CHARACTERS = 16_000
"""Even as JSON escapes, this much text fits in a batch."""
_VALUES_KEPT = 1_000
_VALUE_BYTES_KEPT = 1024 * 1024
_OVERHEAD_BYTES = 128


class Transcript:
    """All the text since the last reset is kept, and the newest of the other pieces."""

    def __init__(self, step: str, attempt: int, on_piece: Callable[[Piece], None]) -> None:
        self.characters = 0
        """Of the text since the last reset."""
        self.size = 0
        """About how many bytes it holds."""
        self._step, self._attempt = step, attempt
        self._on_piece = on_piece
        self._pieces: list[Piece] = []
        self._compact_at = _VALUE_BYTES_KEPT

    def add(self, kind: EmittedKind, data: Json, after_call: str | None) -> None:
        if kind == "reset":
            self._pieces = [piece for piece in self._pieces if piece.kind not in ("text", "reset")]
            self.characters = 0
        parts = [data]
        if kind == "text":
            self.characters += len(data)
            parts = [data[at : at + _PIECE_CHARACTERS] for at in range(0, len(data), _PIECE_CHARACTERS)]
        for part in parts:
            self._append(Piece(self._step, self._attempt, kind, part, after_call))

    def close(self, succeeded: bool, after_call: str | None) -> None:
        self._append(Piece(self._step, self._attempt, "closed", succeeded, after_call))
        self._compact()

    def pieces(self) -> list[Piece]:
        return joined(self._pieces)

    def _append(self, piece: Piece) -> None:
        self._pieces.append(piece)
        self.size += size_of(piece)
        if self.size > self._compact_at:
            self._compact()
        self._on_piece(piece)

    def _compact(self) -> None:
        kept, count, size = [], 0, 0
        for piece in reversed(self._pieces):
            if piece.kind in ("value", "tool"):
                count, size = count + 1, size + size_of(piece)
                if count > _VALUES_KEPT or size > _VALUE_BYTES_KEPT:
                    continue
            kept.append(piece)
        self._pieces = joined(reversed(kept))
        self.size = sum(map(size_of, self._pieces))
        self._compact_at = self.size + limits.RECORD_BYTES


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """With each run of one attempt's text as few pieces."""
    result: list[Piece] = []
    for piece in pieces:
        last = result[-1] if result else None
        if (
            last
            and piece.kind == "text"
            and (last.kind, last.step, last.attempt) == ("text", piece.step, piece.attempt)
            and len(last.data) + len(piece.data) <= _PIECE_CHARACTERS
        ):
            result[-1] = Piece(piece.step, piece.attempt, "text", last.data + piece.data, piece.after_call)
        else:
            result.append(piece)
    return result


def size_of(piece: Piece) -> int:
    return _OVERHEAD_BYTES + len(piece.data if piece.kind == "text" else msgspec.json.encode(piece.data))
