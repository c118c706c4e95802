"""Which finder, if any, looks for a parameter."""

from collections.abc import Mapping, Sequence

from jitney_core.values import Schema
from jitney_supervisor.routing.kinds import ParameterType, branches, spellings, synonyms
from jitney_supervisor.routing.mentions.choices import Choices
from jitney_supervisor.routing.mentions.dates import Days, Ranges, end_named
from jitney_supervisor.routing.mentions.finder import MentionFinder, name_words, names_currency, tidy
from jitney_supervisor.routing.mentions.ids import ids_for
from jitney_supervisor.routing.mentions.patterns import Patterns

_EMPTY_WORDS = {"id", "number", "num", "no", "of", "in", "to", "for", "per"}
_SIZES = {"limit", "top", "count", "n", "k"}


def finder_for(
    name: str,
    kinds: Mapping[str, ParameterType],
    definitions: Schema,
    examples: Sequence[str],
    currency: str,
    *,
    required: bool,
) -> MentionFinder | None:
    """`kinds` holds all the playbook's parameters, as they compete for what the text mentions."""
    options = [branch for branch in kinds[name].branches if branch.get("type") != "null"]
    others = {other: kind for other, kind in kinds.items() if other != name}
    if not options:
        return None
    if names_currency(name):
        from jitney_supervisor.routing.mentions.money import Currency  # Its patterns are slow to compile.

        return Currency(kinds[name])
    if patterns := [branch["pattern"] for branch in options if "pattern" in branch]:
        return Patterns(patterns)
    if all(branch.get("type") in ("integer", "number") for branch in options):
        return _numbers(name, kinds, examples, currency, required)
    if words := [pair for branch in options for pair in spellings(branch) if isinstance(pair[1], str)]:
        return Choices(words)
    if _is_date(options):
        end = end_named(name)
        ends = {end_named(other) for other, kind in others.items() if _is_date(kind.branches)}
        return Days(end, has_partner=end is not None and end not in ends and bool(ends - {None}))
    if all(branch.get("type") == "string" and "format" not in branch for branch in options):
        return ids_for(name, others, examples)
    return _ranges(options[0], definitions) if len(options) == 1 else None


def _numbers(
    name: str, kinds: Mapping[str, ParameterType], examples: Sequence[str], currency: str, required: bool
) -> MentionFinder:
    from jitney_supervisor.routing.mentions.money import Money
    from jitney_supervisor.routing.mentions.numbers import Numbers  # Its patterns are slow to compile.

    own, money = _labels(name, kinds[name]), Money.of(name, kinds, examples, currency)
    theirs = {label for other, kind in kinds.items() if other != name for label in _labels(other, kind)}
    whole = all(branch.get("type") != "number" for branch in kinds[name].branches)
    return Numbers(own - theirs, theirs - own, money, whole=whole, is_id="id" in name_words(name), required=required)


def _labels(name: str, kind: ParameterType) -> set[str]:
    labels = set(name_words(name)) - _EMPTY_WORDS
    if labels and labels <= _SIZES:
        labels |= {"top", "first", "前"}
    declared = (tidy(word).lower() for branch in kind.branches for word in synonyms(branch.get("synonyms")))
    return labels.union(filter(None, declared))


def _ranges(branch: Schema, definitions: Schema) -> MentionFinder | None:
    def are_two_dates(schemas: list[Schema]) -> bool:
        return len(schemas) == 2 and all(_is_date(list(branches(schema, definitions))) for schema in schemas)

    if are_two_dates(branch.get("prefixItems", [])):
        return Ranges(None)
    fields = branch.get("properties", {})
    by_end = {end_named(field): field for field in fields}
    if by_end.keys() == {"first", "last"} and are_two_dates(list(fields.values())):
        return Ranges((by_end["first"], by_end["last"]))
    return None


def _is_date(options: list[Schema]) -> bool:
    return any(branch.get("format") == "date" for branch in options)
