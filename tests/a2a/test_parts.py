from functools import reduce

from a2a.types import Artifact, Part
from google.protobuf.json_format import MessageToJson, Parse
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jitney.a2a.draft import Draft
from jitney.a2a.parts import as_one, contents_of, parts_of

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)
numbers = st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
leaves = st.none() | st.booleans() | numbers | st.text(max_size=5)
json_values = st.recursive(leaves, lambda it: st.lists(it) | st.dictionaries(st.text(max_size=3), it), max_leaves=6)


@quick
@given(json_values)
@example(reduce(lambda inner, _: {"a": inner}, range(25), 1))
@example(reduce(lambda inner, _: {"a": inner}, range(60), 1))
def test_any_value_arrives_as_it_was_sent(value):
    arrived = Parse(MessageToJson(Artifact(parts=parts_of(value))), Artifact())
    assert as_one(contents_of(arrived.parts)) == value


def test_json_in_text_parts_is_data_whole_or_in_pieces():
    def read(*texts):
        return contents_of(Part(text=text, media_type="Application/JSON; charset=utf-8") for text in texts)

    assert read('{"a"', ": [1", ", 2]}", "") == [{"a": [1, 2]}]
    assert read('{"a": 1}', '{"b": 2}') == [{"a": 1}, {"b": 2}]


@quick
@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abc"), st.text("xy", max_size=3), st.booleans())))
def test_a_reader_that_obeys_a_draft_has_each_text_once(writes):
    draft, texts, shown = Draft(), {}, ""
    for appends, key, text, reads in writes:
        (draft.append if appends else draft.replace)(key, text)
        texts[key] = texts.get(key, "") + text if appends else text
        texts = {key: text for key, text in texts.items() if text}
        if reads:
            is_rewritten, news = draft.take()
            shown = news if is_rewritten else shown + news
            assert shown == "\n\n".join(texts.values())
