"""Model agents through the real stack: rounds, limits, loops and approval."""

import asyncio
import itertools
import json
from collections import Counter

import pytest
from pydantic import BaseModel

from jitney import DefinitionError, Plan, ToolError
from jitney.testing.model import Refusal, Reply
from tests.models.desk import calls, embedded, end_of, outcome, run
from tests.support.waiting import until


@pytest.fixture
def made(app):
    """Declares some tools, and lists the calls that reach them."""
    made = []

    @app.tool(effect="read")
    async def weather(city: str, day: int = 0) -> str:
        made.append(city)
        if city == "Atlantis":
            raise ToolError("It has sunk.", code="no_city")
        return f"Weather in {city}: sunny"

    @app.tool
    async def send_email(to: str) -> str:
        made.append(f"email {to}")
        return "sent"

    @app.tool(needs_approval=True)
    async def refund(amount: int) -> str:
        made.append(f"refund {amount}")
        return "paid"

    return made


def helper(app, **options):
    tools = ["weather", "send_email", "refund"]
    app.model_agent("helper", **{"instructions": "Report the weather.", "tools": tools, "recall": 0} | options)


async def open_reviews(client, count):
    await until(lambda: _has_reviews(client, count), 60)
    return await client.reviews.list()


async def _has_reviews(client, count):
    return len(await client.reviews.list()) == count


class Forecast(BaseModel):
    sunny: bool


async def test_parallel_calls_then_an_answer_that_fits_the_schema(app, made, model, provider, tmp_path):
    helper(app, output=Forecast)
    both = Reply("CRITICAL: both.", [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})])
    model.play([both, {"sunny": "very"}, 'Here: ```json\n{"sunny": true}\n```'])
    assert await run(app, tmp_path, model, "Sunny in both?", provider=provider) == {"sunny": True}
    first, second, third = model.requests
    assert sorted(made) == ["Oslo", "Rome"] and "sunny: must be a boolean" in third.last
    assert second.text.startswith(first.text) and '<data source="weather">\nWeather in Rome' in second.text
    if provider == "openai":
        assert second.body["temperature"] < first.body["temperature"]


async def test_a_model_without_tool_calls_gets_a_schema_with_the_names_as_an_enum(app, made, model, tmp_path):
    helper(app, output=Forecast)
    action = {"name": "weather", "parameters": {"city": "Oslo"}}
    model.play(
        [{"thought": "Look.", "actions": [action], "critical": True}, {"thought": "", "answer": {"sunny": True}}]
    )
    assert await run(app, tmp_path, model, native_tools=False) == {"sunny": True}
    first, second = model.requests
    assert not first.tools and '"enum": ["weather", "send_email", "refund"]' in json.dumps(
        first.body["response_format"]
    )
    assert [message["role"] for message in second.body["messages"]] == ["system", "user", "assistant", "user"]
    assert made == ["Oslo"] and second.body["temperature"] == 0
    assert "own words" not in first.text


async def test_a_model_without_tool_calls_is_asked_for_text_in_its_own_words(app, made, model, tmp_path):
    helper(app)
    model.play([{"thought": "", "answer": "It is sunny."}])
    assert await run(app, tmp_path, model, native_tools=False) == "It is sunny."
    assert "own words" in model.requests[0].text


async def test_malformed_or_cut_off_calls_never_run_and_never_poison_the_history(app, made, model, tmp_path):
    helper(app)
    cut_off = Reply(calls=[("send_email", {"to": "ana"})], finish="cut_off")
    broken = [Reply(calls=[("weather", text)]) for text in ('{"city": "Par', "[]")]
    model.play([*broken, calls("weather", city="Paris"), cut_off, "Sunny."])
    assert await run(app, tmp_path, model) == "Sunny."
    told = [request.last for request in model.requests]
    assert made == ["Paris"] and "cannot be read" in told[1] and "JSON object, not []" in told[2]
    assert "could not be used" not in model.requests[3].text and "cut off" in told[4]


async def test_a_write_that_is_only_mentioned_does_not_run(app, made, model, tmp_path):
    helper(app)
    report = "I ran send_email(to='ana'), so she knows."
    model.play(["You might try send_email(to='bo') next.", "[send_email(to='ana')]", report])
    assert await run(app, tmp_path, model) == report
    assert made == ["email ana"] and "send it alone" in model.requests[1].last


LOOPS = {
    "missing tool": ([calls("teleport")], "There is no tool 'teleport'", "unreadable", "teleport"),
    "cycle": ([calls("weather", city="A"), calls("weather", city="B")], "Warning", "loop", "cycle of 2"),
    "reordered keys": (
        [Reply(calls=[("weather", text)]) for text in ('{"city": "A", "day": 1}', '{"day": 1, "city": "A"}')],
        "Warning",
        "loop",
        "repeated",
    ),
}


@pytest.mark.parametrize(("script", "warning", "code", "pattern"), LOOPS.values(), ids=LOOPS)
async def test_a_loop_is_warned_and_then_stopped_by_name(app, made, model, tmp_path, script, warning, code, pattern):
    helper(app, max_rounds=100)
    model.play(itertools.cycle(script))
    failure = await run(app, tmp_path, model)
    assert failure.code == code and pattern in str(failure)
    assert any(warning in request.last for request in model.requests)
    assert len(model.requests) <= 6 and max(Counter(made).values(), default=0) <= 3


async def test_a_third_repeat_brings_a_new_plan_which_can_succeed(app, made, model, tmp_path):
    helper(app)
    model.play([*[calls("weather", city="Oslo")] * 3, calls("weather", city="Rome"), "Sunny."])
    assert await run(app, tmp_path, model) == "Sunny."
    first, _, warned, replanned, _ = model.requests
    assert "Warning" in warned.last and warned.body["temperature"] > first.body["temperature"]
    assert "new plan" in replanned.last and "Weather in Oslo" in replanned.last and len(replanned.body["messages"]) == 2


async def test_a_loop_can_be_handed_to_a_person_with_what_was_achieved(app, made, model, tmp_path):
    helper(app, on_limit="ask")
    model.play(lambda request: calls("weather", city="Oslo"))
    async with embedded(app, tmp_path, model) as client:
        task = await client.submit("Help.", skills="helper")
        [review] = await open_reviews(client, 1)
        await review.answer("Take a coat.")
        assert await end_of(task) == "Take a coat."
    assert "loop" in review.text and "Weather in Oslo" in review.text and len(model.requests) == 3


async def test_the_same_call_with_a_changing_result_is_progress(app, model, tmp_path):
    percent = itertools.count(10, 10)
    app.tool(lambda: next(percent), name="poll", effect="read")
    helper(app, tools=["poll"])
    model.play([*[calls("poll")] * 7, "Done."])
    assert await run(app, tmp_path, model) == "Done."
    assert len(model.requests[-1].body["messages"]) == 2 + 2 * 7


@pytest.mark.parametrize("related", [True, False])
async def test_three_rounds_far_from_the_goal_reset_the_context(app, model, tmp_path, related):
    topics = {
        True: ["Oslo has rain on Monday", "Wind is strong at the coast", "Snow is forecast in the hills"],
        False: ["Knead the dough and add yeast", "The violin has four strings", "Chess bishops move diagonally"],
    }[related]

    @app.tool(effect="read")
    async def read(page: int) -> str:
        return topics[page]

    helper(app, tools=["read"])
    model.play([*(calls("read", "Musing.", page=page) for page in range(3)), "Done."])
    await run(app, tmp_path, model, "What is the weather in Norway this week?")
    last = model.requests[-1].text
    assert ("no progress" in last, "Musing." in last) == (not related, related)
    assert "weather in Norway" in last and all(topic in last for topic in topics)


async def test_time_and_giving_up_have_their_own_reasons(app, made, model, tmp_path):
    helper(app)
    app.model_agent("hasty", instructions="Hurry.", max_seconds=0.3, recall=0)
    async with embedded(app, tmp_path, model) as client:
        model.play([calls("weather", city="Oslo"), "CANNOT: I have no tide tables."])
        gave_up = await outcome(client)
        model.play([Reply("Late", delay_seconds=80)])
        late = await outcome(client, skills="hasty")
    assert (gave_up.code, late.code) == ("gave_up", "out_of_time")
    assert "no tide tables" in str(gave_up) and "Weather in Oslo" in str(gave_up)


async def test_time_spent_before_a_pause_still_counts(app, model, tmp_path):
    @app.tool(needs_approval=True)
    async def slow(turn: int) -> None:
        await asyncio.sleep(2)

    helper(app, tools=["slow"], max_seconds=3.9)
    app.model_agent("warmer", instructions="Say hello.", recall=0)
    model.play(["Hello", calls("slow", turn=1), calls("slow", turn=2), "Done."])
    async with embedded(app, tmp_path, model) as client:
        await outcome(client, skills="warmer")
        task = await client.submit(skills="helper")
        ended = asyncio.ensure_future(end_of(task))

        async def approve_all():
            for review in await client.reviews.list():
                await review.approve()
            return ended.done()

        await until(approve_all, 60)
    assert ended.result().code == "out_of_time"


async def test_a_child_has_all_its_own_rounds_and_children_share_the_tasks_budget(app, made, model, tmp_path):
    helper(app, max_rounds=40, guards=False)
    app.model_agent("thrifty", instructions="Save.", tools=["weather"], budget={"money": 0.25}, recall=0)

    @app.playbook
    def children(plan: Plan, names: list[str]):
        return plan.step("child", skills="helper", each=names, input={"name": plan.item})

    days = itertools.count()
    async with embedded(app, tmp_path, model, input_price=1_000, output_price=0) as client:
        model.play([*(calls("weather", city="Oslo", day=day) for day in range(29)), "Done."])
        assert await outcome(client, skills=None, playbook="children", parameters={"names": ["a"]}) == ["Done."]

        model.play(lambda request: Reply(calls=[("weather", {"city": "Oslo", "day": next(days)})], tokens=(100, 50)))
        task = await client.submit(playbook="children", parameters={"names": list("abcd")}, budget={"tokens": 1_000})
        failure = await end_of(task)
        assert failure.code == "over_budget" and "tokens, and its budget is 1,000" in str(failure)
        assert 1_000 <= 150 * (len(model.requests) - 30) < 1_000 + 4 * 150

        task = await client.submit(skills="thrifty")
        assert "money" in str(await end_of(task)) and (await task.status()).usage.money == pytest.approx(0.3)


async def test_each_parallel_call_gets_one_outcome_and_a_success_is_not_run_again(app, made, model, tmp_path):
    helper(app)
    three = [("weather", {"city": "Oslo"}), ("weather", {"city": "Atlantis"}), ("refund", {"amount": 5})]
    model.play([Reply(calls=three), "Done."])
    async with embedded(app, tmp_path, model) as client:
        task = await client.submit(skills="helper")
        [review] = await open_reviews(client, 1)
        assert "refund 5" not in made
        await review.approve()
        assert await end_of(task) == "Done."
    assert sorted(made) == ["Atlantis", "Oslo", "refund 5"]
    assert all(result in model.requests[1].text for result in ("sunny", "Error (no_city): It has sunk.", "paid"))


async def test_an_approval_is_not_needed_again_after_the_model_fails(app, made, model, tmp_path):
    helper(app)
    model.play([calls("refund", amount=5), Refusal(500), "Done."])
    async with embedded(app, tmp_path, model, retries=0) as client:
        task = await client.submit(skills="helper")
        [review] = await open_reviews(client, 1)
        await review.approve()
        assert await end_of(task) == "Done."
    assert made == ["refund 5"] and len(model.requests) == 3


async def test_an_outage_costs_no_recorded_round_again(app, made, model, tmp_path):
    helper(app)
    model.play([calls("weather", city="Oslo"), Refusal(503), "Done."])
    assert await run(app, tmp_path, model, retries=0) == "Done."
    assert made == ["Oslo"] and model.requests[2].text == model.requests[1].text


async def test_a_read_is_journaled_while_the_call_beside_it_still_runs(app, made, model, tmp_path):
    @app.tool(effect="read")
    async def dawdle() -> None:
        await asyncio.Event().wait()

    async def recorded():
        return [it.data["call"]["name"] for it in await task.journal() if it.kind == "call_recorded"][-1:] == [
            "weather"
        ]

    helper(app, tools=["weather", dawdle])
    model.play([Reply(calls=[("weather", {"city": "Oslo"}), ("dawdle", {})])])
    async with embedded(app, tmp_path, model) as client:
        task = await client.submit(skills="helper")
        await until(lambda: made, 60)
        await until(recorded, 60)
        await task.cancel()


async def test_an_approval_covers_one_call_and_a_denial_is_not_worked_around(app, made, model, tmp_path):
    helper(app)
    three = [("send_email", {"to": "ana"}), ("refund", {"amount": 5}), ("refund", {"amount": 5_000})]
    model.play([Reply(calls=three), calls("send_email", to="the bank")])
    async with embedded(app, tmp_path, model) as client:
        await client.submit(skills="helper", task_id="t")
        await open_reviews(client, 2)
    async with embedded(app, tmp_path, model) as client:
        for review in await open_reviews(client, 2):
            await (review.approve() if review.arguments == {"amount": 5} else review.reject())
        failure = await end_of(client.task("t"))
    assert sorted(made) == ["email ana", "refund 5"]
    assert failure.code == "denied" and "no more tools" in model.requests[1].last


async def test_a_failed_check_becomes_a_note_for_the_next_try(app, model, tmp_path):
    helper(app, tools=[], output=int, verify=lambda answer: answer % 7 == 0 or f"{answer} is no multiple of 7.")
    app.model_agent("ruled", instructions="Guess.", verify="answer == text", recall=0)
    async with embedded(app, tmp_path, model) as client:
        model.play(["40", "41", "42"])
        assert await outcome(client) == 42
        assert "40 is no multiple" in model.requests[2].text and "41 is no multiple" in model.requests[2].text
        model.play(lambda request: "No.")
        assert (await outcome(client, skills="ruled")).code == "unverified"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_round": 3}, "no option 'max_round'. Nearest: max_rounds"),
        ({"max_rounds": 0}, "max_rounds: Input should be greater"),
        ({"instructions": " "}, "instructions"),
        ({"tools": "weather"}, "tools: Input should be a valid list"),
        ({"budget": {"dollars": 1}}, "budget.dollars"),
        ({"output": {"type": "thing"}}, "schema cannot be used"),
        ({"verify": "anser > 1"}, "Nearest: answer"),
        ({"verify": lambda: True}, "verify takes"),
        ({"output": int, "guards": {"safe_reply": "Sorry"}}, "safe reply does not fit"),
    ],
)
def test_a_bad_declaration_is_refused_where_it_is_made(app, options, complaint):
    with pytest.raises(DefinitionError, match=f"Agent 'helper': .*{complaint}"):
        helper(app, **options)
