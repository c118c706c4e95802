"""A long text in pieces that are short enough to be found by what they say.

An embedder reads only the start of a text, and one sentence hardly moves the vector of a whole page.
"""

from semantic_text_splitter import TextSplitter

from jitney_core.text.tokens import count_tokens, fits

_LONGEST_WHOLE_TOKENS = 128
_PASSAGE_TOKENS = 40
"""Two or three sentences. Longer passages drown a single sentence, and shorter ones lose what it refers to."""
_OVERLAP_TOKENS = 8


def is_long(text: str) -> bool:
    return not fits(text, _LONGEST_WHOLE_TOKENS)


def passages_of(text: str) -> list[str]:
    """At least one for a long text, and none for any other. They end with a paragraph or a sentence where they can."""
    if not is_long(text):
        return []
    return TextSplitter.from_callback(count_tokens, _PASSAGE_TOKENS, _OVERLAP_TOKENS).chunks(text)
