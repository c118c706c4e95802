"""What a catalogue gives the router to learn from."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from jitney_core import values
from jitney_core.plans.model import Playbook
from jitney_core.text.language import is_foreign
from jitney_supervisor.routing import wording
from jitney_supervisor.routing.reader import Languages

MOST_LEARNED = 4_000
"""Training takes memory as the square of the number of examples, and time as its cube."""


class Examples:
    """The examples of the playbooks that have any. Their order makes no difference."""

    def __init__(self, playbooks: Sequence[Playbook]) -> None:
        folded = {book.name: {wording.fold(text) for text in book.examples if text.strip()} for book in playbooks}
        self.names = sorted(name for name, texts in folded.items() if texts)
        self._owners: dict[str, set[str]] = defaultdict(set)
        for name in self.names:
            for text in folded[name]:
                for form in _forms(text):
                    self._owners[form].add(name)
        share = _fair_share([len(folded[name]) for name in self.names])
        self.learned = [
            [*sorted(folded[name], key=_digest)[:share], " ".join(wording.words(name))] for name in self.names
        ]
        """For each name, a sample of its examples, and the name itself, which often sums them up."""
        self.digest = _digest(values.encode(self.learned).decode())
        # One short example is too little to tell a language by.
        joined = [" ".join(texts[:-1]) for texts in self.learned]
        self._foreign = any(map(is_foreign, joined))
        self._unspaced = 2 * sum(map(wording.is_unspaced, joined)) > len(joined)

    def languages_with(self, text: str) -> Languages:
        if self._unspaced and wording.is_unspaced(wording.fold(text)):
            return Languages.UNSPACED
        return Languages.OTHER if self._foreign or is_foreign(text) else Languages.ENGLISH

    def owner(self, text: str) -> str | None:
        """The one playbook that has this text as an example, give or take case, punctuation and numbers."""
        for form in _forms(wording.fold(text)):
            if len(owners := self._owners.get(form, ())) == 1:
                return next(iter(owners))
        return None


def _forms(folded: str) -> list[str]:
    """The text as it stands, then with any numbers in place of its own."""
    masked = wording.mask_numbers(folded, digits=1).replace("#", "0")
    return [" ".join(wording.words(text)) or text for text in (folded, masked)]


def _fair_share(sizes: list[int]) -> int:
    """The most examples to take from each playbook. Small playbooks leave their unused room to large ones."""
    room = MOST_LEARNED
    for served, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - served)):
            return max(share, 1)
        room -= size
    return MOST_LEARNED


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
