from datetime import UTC, datetime, timedelta
from statistics import mean

import pytest

from benchmarks import locomo
from jitney_memory.ranking.query_periods import period_in
from tests.memory.rig import texts

LONG_AGO = datetime.now(UTC) - timedelta(days=1_000)


@pytest.mark.parametrize(
    ("older", "newer", "query"),
    [
        ("Ana likes tea", "Ana no longer likes tea", "Ana tea"),
        ("Bo doesn't eat fish", "Bo eats fish now, most days", "does Bo not eat fish"),
        ("Ana lives in Lisbon", "Ana lives in Porto", "where does Ana live?"),
        ("The desk opens at 9", "The desk opens at 10", "when does the desk open"),
    ],
)
async def test_of_two_facts_that_disagree_the_newer_comes_first_and_both_are_kept(memory, older, newer, query):
    for text in (older, newer):
        await memory.remember(text)
    first, second = await memory.recall(query)
    assert (first.text, second.text) == (newer, older) and first.at > second.at


async def test_a_newer_fact_that_is_only_worded_alike_does_not_displace_the_answer(memory):
    for text in ("Ana likes tea", "Ana likes football", "Room 4 is booked", "Room 5 is booked"):
        await memory.remember(text)
    assert texts(await memory.recall("what does Ana drink?", k=1)) == ["Ana likes tea"]
    assert texts(await memory.recall("room 4", k=1)) == ["Room 4 is booked"]


async def test_a_code_or_a_chinese_word_outweighs_a_near_vector(memory):
    for text in ("Invoice INV-2024-010", "The payment from Lyon for INV-2024-001 bounced", "客户要求退款", "天气很好"):
        await memory.remember(text)
    assert "Lyon" in (await memory.recall("invoice INV-2024-001"))[0].text
    assert (await memory.recall("怎么退款"))[0].text == "客户要求退款"


async def test_age_lowers_experience_but_not_facts_or_documents(memory):
    for kind in ("lesson", "plan", "fact", "document"):
        await memory.remember("Retry the export after a timeout", scope=kind, kind=kind, at=LONG_AGO)
        await memory.remember("A timeout on export wants a smaller batch", scope=kind, kind=kind)
        hits = await memory.recall("retry the export after a timeout", kind=kind)
        assert len(hits) == 2 and (hits[0].at == LONG_AGO) == (kind in ("fact", "document"))


async def test_a_turn_is_found_by_the_question_that_it_answers(memory):
    turns = ["Morning!", "What did you name your puppy?", "Biscuit, after my grandmother's baking.", "Sweet."]
    for number, text in enumerate(turns):
        await memory.remember(text, source=["Ana", "Bo"][number % 2], at="2024-03-01T10:00")
    await memory.remember("I saw a kitten at the shelter.", source="Ana", at="2024-06-01")
    hits = await memory.recall("What is Ana's puppy called?", k=2)
    [answer] = [hit for hit in hits if hit.text == turns[2]]
    assert {"neighbours", "reply", "source"} <= answer.why.keys()


async def test_the_turn_that_brings_a_subject_up_comes_before_one_that_echoes_it(memory):
    turns = ["Morning!", "Hello.", "Any news?", "I bought a red kayak.", "Ooh, you bought a red kayak!", "Yes."]
    for number, text in enumerate(turns):
        await memory.remember(text, source=["Ana", "Bo"][number % 2], at="2024-03-01T10:00")
    told, echoed = await memory.recall("Who bought a red kayak?", k=2)
    assert [told.text, echoed.text] == turns[3:5]
    assert "first mention" in told.why and "first mention" not in echoed.why


async def test_a_dialogue_that_is_off_the_subject_stays_below_a_fact_whatever_the_query_names(memory):
    for number, text in enumerate(["Lovely weather today.", "Yes, I walked to work.", "Good for you."]):
        await memory.remember(text, source=["Ana", "Bo"][number % 2], at="2024-03-01T10:00")
    await memory.remember("The lease was signed at the notary's office.")
    assert "lease" in (await memory.recall("When in March 2024 did Bo sign the lease?"))[0].text


async def test_a_speakers_name_in_a_query_does_not_favour_turns_that_only_address_them(memory):
    said = [("Bo", "Good for you, Caroline!"), ("Caroline", "I took up pottery and the cello."), ("Bo", "Nice.")]
    for source, text in said:
        await memory.remember(text, source=source, at="2024-03-01T10:00", scope="dialogue")
        await memory.remember(text, source=source, scope="notes")
    query = "What are Caroline's hobbies?"
    turns, notes = [
        {hit.text: hit.why["vector"] for hit in await memory.recall(query, scope=scope)}
        for scope in ("dialogue", "notes")
    ]
    (_, greeting), (_, answer), _ = said
    assert turns[greeting] < notes[greeting] and turns[answer] > notes[answer]


async def test_facts_stored_side_by_side_are_not_taken_for_a_dialogue(memory):
    for number, text in enumerate(["Refunds take five days", "We close on Sundays", "Parking is free"]):
        await memory.remember(text, source=["wiki", "crm"][number % 2])
    assert all("neighbours" not in hit.why for hit in await memory.recall("refunds"))


async def test_the_source_and_the_date_that_a_query_names_decide_between_equals(memory):
    trips = [("Ana Silva", "2023-05-02", "Oslo"), ("Bo", "2023-05-03", "Rome"), ("Ana Silva", "2023-09-10", "Lima")]
    for source, at, city in trips:
        await memory.remember(f"Just back from a trip to {city}", source=source, at=at, scope=city)
    for query, city in {"Ana's trip in May 2023": "Oslo", "Bo's trip": "Rome", "trip on 2023-09-08": "Lima"}.items():
        assert (await memory.recall(query))[0].scope == city


@pytest.mark.parametrize(
    ("query", "period"),
    [
        ("on 3rd of June, 2023", (2023, 6, 3)),
        ("Sept 30", (None, 9, 30)),
        ("in may", (None, 5, None)),
        ("during 2021", (2021, None, None)),
        ("2024年2月31日", (2024, 2, 31)),
        ("may I see INV-2024-01", None),
        ("2024-19-01", None),
    ],
)
def test_periods_are_read_from_dates_and_not_from_lookalikes(query, period):
    found = period_in(query)
    assert found == period
    assert not found or 0 <= found.nearness(datetime(2023, 2, 28).date()) <= 1


async def test_rewrites_widen_a_search_and_each_memory_comes_once(memory):
    for text in ("Paid time off is 25 days a year", "The PTA meets on Mondays"):
        await memory.remember(text)
    assert texts(await memory.recall("PTA PTO", rewrites=["paid time off", "paid time off days a year"])) == [
        "Paid time off is 25 days a year",
        "The PTA meets on Mondays",
    ]


@pytest.mark.slow
async def test_ranking_has_not_slipped_on_a_conversation_that_it_was_tuned_on(memory):
    """`make bench-locomo` checks the others, which take too long for here."""
    assert mean(sum(answer.shares) for answer in await locomo.ask(memory, "conv-26")) >= 0.8
