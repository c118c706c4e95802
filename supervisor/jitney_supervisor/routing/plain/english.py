"""Whether the examples of a playbook account for a request in English.

They must name its action and the thing acted on. If the playbook takes values from text, they must have each of its
other words too, since a word that was not read could change a value. Otherwise a new name may stand wherever the
examples themselves vary, as in "put milk on my list" and "add bread to my list".
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set

from jitney_supervisor.routing.plain import grammar, lexicon
from jitney_supervisor.routing.plain.cues import UNKNOWN_WORDS, VALUE, NotPlain
from jitney_supervisor.routing.plain.grammar import OBJECT, WANT, ParsedRequest, Phrase

_ONLY_VALUES = re.compile(rf"(?:(?:for|on) )?{VALUE}(?: (?:(?:for|on) )?{VALUE})*(?: please)?")
_VARIED = 2
"""With this many different words in a place, the examples show that any name may stand there."""
_MOST_NEW_WORDS = 4


class English:
    def __init__(self, examples: Iterable[str], labels: Set[str], title: Sequence[str]) -> None:
        """`labels` are the cues of the parameters, and `title` is the words of the playbook's name."""
        self._title = title
        topic = title[1] if len(title) == 2 else ""
        self._remarks: set[str] = set()
        """Clauses that ask for nothing, such as "it came broken"."""
        self._mentioned: set[str] = set()
        """Every word of the examples, whether or not it stands in a request."""
        requests = []
        for clause in (clause for example in examples for clause in grammar.clauses(example)):
            self._mentioned.update(grammar.words_of(clause))
            try:
                requests.append(grammar.parse_example(clause))
            except NotPlain:
                self._remarks.add(clause)
        objects = [it.object for it in requests if it.object]
        others = [phrase for it in requests for phrase in it.phrases if phrase.link != OBJECT]
        self._actions = {_action(request) for request in requests}
        self._verbs = {it.verb for it in requests if it.verb != WANT and not it.particles}
        self._made = {it.object.head for it in requests if it.object and it.object.indefinite}
        """What the examples ask to have made, such as "a refund"."""
        self._objects = {topic, *(phrase.head for phrase in objects)}
        self._heads = Counter(phrase.head for phrase in objects + others)
        self._labels = {VALUE, *labels}
        self._words = self._labels.union(title, *(phrase.words for phrase in objects + others))
        self._links = lexicon.NEUTRAL_LINKS | {OBJECT} | {phrase.link for phrase in others}
        of_parameters = {it.link for it in others if VALUE in it.words or it.head in labels}
        self._value_links = lexicon.NEUTRAL_LINKS | {OBJECT} | of_parameters
        """After "move $5 from my wallet to savings", the choice in "from savings" is not the same parameter's."""
        self._shown_links = {phrase.link for phrase in others}
        self._any_object = len({it.object.head for it in requests if it.object and it.phrases[1:]}) >= _VARIED
        self._any_detail = len({phrase.head for phrase in others}) >= _VARIED
        self._any_modifier = len({word for it in objects + others for word in it.words[:-1]}) >= _VARIED

    def check(self, text: str, *, named: bool, takes_values: bool) -> None:
        """Raise NotPlain unless the text is one request. If the playbook was `named`, values alone will do."""
        clauses = [it for it in grammar.clauses(text) if it not in self._remarks and not _ONLY_VALUES.fullmatch(it)]
        if "?" in text and not any(map(grammar.is_polite_question, clauses)):
            raise NotPlain("it is a question")
        if not clauses:
            if not named:
                raise NotPlain("it asks for nothing")
            return
        request = grammar.parse(clauses[0])
        if clauses[1:]:
            raise NotPlain("it says more than one thing")
        self._check_action(request)
        for phrase in request.phrases:
            if not (self._has(request, phrase) if takes_values else self._allows(request, phrase)):
                raise NotPlain(UNKNOWN_WORDS)

    def _check_action(self, request: ParsedRequest) -> None:
        if _action(request) not in self._actions and not self._is_reworded(request):
            raise NotPlain("it does not ask for an action that the examples name")
        # In "remind me to call Ana", the verb says all that the examples could.
        has_topic = request.phrases and request.phrases[0].link != "to"
        if has_topic and not any(self._is_known(request, phrase) for phrase in request.phrases):
            raise NotPlain("it is not about anything that the examples name")

    def _is_reworded(self, request: ParsedRequest) -> bool:
        """ "Refund order 7", "I want a refund" and "arrange a refund" are one action, whichever the examples have."""
        if not (thing := request.object) or request.particles - {"up"}:
            return False
        if self._is_title(request.verb, thing) and not request.particles:
            return True
        if request.verb in lexicon.MAKING_VERBS:
            is_new = thing.indefinite or thing.words[0] == "new"
            return is_new and (thing.head in self._made or lexicon.verb_class(thing.head) in self._verbs)
        return not request.particles and thing.head == VALUE and request.verb in map(lexicon.verb_class, self._made)

    def _is_title(self, verb: str, thing: Phrase) -> bool:
        """ "Change my address" says all that the name `change_address` or `address_change` does."""
        if len(title := self._title) < 2 or verb == WANT:
            return False
        return any(
            verb == lexicon.verb_class(action) and thing.head == rest[-1] and set(rest) <= set(thing.words)
            for action, rest in ((title[0], title[1:]), (title[-1], title[:-1]))
        )

    def _is_known(self, request: ParsedRequest, phrase: Phrase) -> bool:
        if phrase.link == OBJECT:
            return phrase.head in self._objects or self._is_reworded(request)
        return phrase.head in self._labels or (phrase.head in self._heads and lexicon.is_name(phrase.head))

    def _has(self, request: ParsedRequest, phrase: Phrase) -> bool:
        """Whether the examples have every word of the phrase. A number or a day that is left over was not read."""
        words = self._words - {lexicon.NUMBER, lexicon.DAY}
        links = self._value_links if VALUE in phrase.words else self._links
        known = self._is_known(request, phrase) and phrase.link in links
        return known and all(word in words or word == phrase.head for word in phrase.words) and _is_read(phrase)

    def _allows(self, request: ParsedRequest, phrase: Phrase) -> bool:
        new = [word for word in phrase.words if word not in self._words]
        if self._mentioned & lexicon.TIMES:
            new = [word for word in new if word not in lexicon.TIMES and word != lexicon.NUMBER]
        if len(new) > _MOST_NEW_WORDS or not all(map(lexicon.is_name, new)):
            return False
        if phrase.link not in self._links and not (self._any_detail and phrase.link in lexicon.DETAIL_LINKS):
            return False
        if self._is_known(request, phrase):
            new = [word for word in new if word not in self._mentioned]
            # "My neighbour's bill" and "my disputed bill" are not the bill that the playbook would pay.
            singles_out = any(word.endswith("'s") or lexicon.is_participle(word) for word in new)
            return not new or (self._any_modifier and not singles_out)
        if phrase.link == OBJECT:
            return self._any_object
        # "On approval" is a condition and "in installments" a manner, unless the examples put names after that word.
        is_doubtful = phrase.link == "on" or (phrase.link in lexicon.MANNER_LINKS and not phrase.determiner)
        return self._any_detail and (not is_doubtful or phrase.link in self._shown_links)


def _action(request: ParsedRequest) -> tuple[object, ...]:
    """What tells "refund $5" from "refund of $5", and "I want a card" from "I want my card"."""
    first = request.phrases[0] if request.phrases else None
    if first and request.verb == WANT:
        return WANT, request.particles, first.link, first.indefinite, first.head
    return request.verb, request.particles, first and first.link


def _is_read(phrase: Phrase) -> bool:
    return phrase.head not in (lexicon.NUMBER, lexicon.DAY)
