"""Days, the ends of a period, and whole periods, as values of parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, ClassVar, Literal

from jitney_supervisor.routing.mentions.finder import Mention, Unclear, name_words, tidy

if TYPE_CHECKING:
    from jitney_supervisor.routing.mentions.periods import Period

End = Literal["first", "last"]

_ENDS: dict[End, set[str]] = {
    "first": {"start", "begin", "since", "from", "first", "earliest"},
    "last": {"end", "until", "to", "through", "last", "latest", "deadline", "due"},
}


def end_named(name: str) -> End | None:
    """The end of a period that a name such as `start_date` asks for."""
    return next((end for end, words in _ENDS.items() if words.intersection(name_words(name))), None)


@dataclass(frozen=True)
class Days:
    """One day, or one end of a period."""

    end: End | None
    has_partner: bool
    """Another parameter takes the other end."""
    most_characters: ClassVar[int] = 5_000

    def within(self, text: str, today: date) -> Iterator[Mention]:
        for period in _periods(text, today):
            if self.end is None and period.first != period.last and not period.starts_on_day:
                raise Unclear(f"{period.quote!r} does not stand for one day")
            day = period.last if self.end == "last" else period.first
            if day:
                yield Mention(day.isoformat(), labelled=self.has_partner)
            elif not self.has_partner:
                raise Unclear(f"{period.quote!r} is the other end of the period")


@dataclass(frozen=True)
class Ranges:
    """Both ends of a period, as an object with these two fields, or else as a pair."""

    fields: tuple[str, str] | None
    most_characters: ClassVar[int] = 5_000

    def within(self, text: str, today: date) -> Iterator[Mention]:
        for first, last, quote, _ in _periods(text, today):
            if not (first and last):
                raise Unclear(f"{quote!r} is only one end of a period")
            days = [first.isoformat(), last.isoformat()]
            yield Mention(dict(zip(self.fields, days, strict=True)) if self.fields else days)


def _periods(text: str, today: date) -> "Iterator[Period]":
    from jitney_supervisor.routing.mentions.periods import periods  # Only playbooks with dates pay for dateutil.

    return periods(tidy(text).lower(), today)
