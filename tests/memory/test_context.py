import random

import pytest

from benchmarks import memory_context
from jitney_core.text.tokens import count_tokens, cut_to
from jitney_memory.conversation.details import details_in
from jitney_memory.conversation.history import Exchange, History
from jitney_memory.conversation.rendering import context_of
from jitney_memory.conversation.sentences import facts_in

CHATTER = "I never thought that the weather in week {} would matter so much. What do you make of it all?"


def history_of(*texts, reply="Noted, and thank you for telling me."):
    history = History()
    for number, text in enumerate(texts):
        history.add(Exchange(f"t{number}", number, text, result=reply))
    return history


def test_a_short_conversation_is_given_as_it_was_said():
    assert context_of(History(), 3_000).text == ""
    context = context_of(history_of("My budget is $500.", "Order A-1042?", reply="Yes."), 3_000)
    assert (
        context.text == "Latest turns:\nUser: My budget is $500.\nAssistant: Yes.\nUser: Order A-1042?\nAssistant: Yes."
    )


def test_constraints_and_details_outlive_three_hundred_turns_and_the_last_five_stay_whole():
    opening = "Hello. My budget is €1,200. It must arrive by 3 March 2027. Send INV-2024-001 to Maria Souza."
    said = [opening, *map(CHATTER.format, range(300))]
    context = context_of(history_of(*said), 3_000)
    for kept in ("My budget is €1,200.", "It must arrive by 3 March 2027.", "INV-2024-001", "Maria Souza", "From turn"):
        assert kept in context.text
    assert [turn.text for turn in context.turns] == said[-5:]


def test_the_budget_wins_over_whole_turns_whatever_they_hold():
    chance = random.Random(0)
    pieces = [
        "word ",
        "HAT136 ",
        "\n",
        "\nAssistant: ",
        "退款",
        "🙂",
        "$1,200 ",
        "x" * 500,
        "by Friday. ",
        " " * 40,
        "_9",
    ]
    for _ in range(25):
        texts = ["".join(chance.choices(pieces, k=chance.choice([3, 60]))) for _ in range(chance.randint(1, 9))]
        history = history_of(*texts, reply=chance.choice([texts[0], {"id": "A-1", "note": texts[-1]}, None]))
        for budget in (50, 300, 3_000):
            context = context_of(history, budget)
            assert count_tokens(context.text) == context.tokens <= budget
            assert budget == 50 or context.turns[-1].task_id == f"t{len(texts) - 1}"
            assert context.text.count("\nAssistant:") == len(context.turns)


def test_a_cut_leaves_no_half_of_an_id():
    text = "Refund order_12345678 now"
    assert {cut_to(text, tokens) for tokens in range(5, 20)} <= {"Refund …", "Refund order_12345678 …", text}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Pay $1,250.50 or 30% by May 20th, 2024.", ["$1,250.50", "30%", "May 20th, 2024"]),
        ("1. mail ana.b@example.org about #W2378156 and HATHAT", ["ana.b@example.org", "#W2378156", "HATHAT"]),
        ("The card ending 7447 is Mia Li's. Call +44 20 7946 0958.", ["7447", "Mia Li", "+44 20 7946 0958"]),
        ("订单A-1042在3月5日退款200元", ["A-1042", "3月5日", "200元"]),
        ({"flights": [{"number": "HAT136", "price": 152, "paid": True}]}, ["HAT136", "152"]),
    ],
)
def test_ids_numbers_dates_and_names_are_extracted_whole(text, values):
    assert [found.value for found in details_in(text)] == values


def test_only_the_start_of_a_huge_value_is_read():
    assert list(details_in([["word " * 1_000] * 1_000, "INV-1"])) == list(details_in([[None] * 100_000, "INV-1"])) == []


def test_only_stable_statements_become_facts():
    text = "Hi! I live in Porto. I'd like to cancel. Do I prefer tea? I prefer aisle seats. I like that."
    assert list(facts_in(text)) == [("I live in Porto.", "fact", "home"), ("I prefer aisle seats.", "preference", None)]


def test_a_hundred_airline_turns_keep_the_ids_and_amounts_that_calls_used():
    for conversation in memory_context.conversations():
        wanted, context = memory_context.wanted_in(conversation), memory_context.remembered(conversation)
        assert sum(memory_context.holds(context, value) for value in wanted) >= 0.95 * len(wanted) > 0
