"""Model agents in a conversation: they ask the user, and hand off to each other."""

import pytest

from jitney import App, DefinitionError, Plan, TaskFailed
from jitney.testing.model import Reply, ScriptedModel
from tests.conversations.desk import Chat, recorded
from tests.streaming.reading import Screen


def hand_off(to):
    return Reply(calls=[("jitney_hand_off", {"agent": to, "reason": f"It is for {to}."})])


def ask(question, *beside):
    return Reply(calls=[("jitney_ask_user", {"question": question}), *beside])


@pytest.fixture
async def desk(tmp_path):
    app = App("desk")
    app.model_agent("triage", instructions="You sort.", handoffs=["billing", "nobody"], recall=0)
    app.model_agent("billing", instructions="You bill.", skills=["invoices"], handoffs=["triage"], recall=0)

    @app.playbook
    def support(plan: Plan):
        return plan.step("sort", skills="triage")

    with ScriptedModel() as model:
        async with app.embedded(tmp_path, models={"default": model.settings()}) as client:
            yield Chat(client, skills="triage"), model


async def test_later_turns_stay_with_the_new_agent_until_it_hands_back(desk):
    chat, model = desk
    model.play([hand_off("billing"), "Refunded."])
    first = await chat.send("I was charged twice")
    assert await first.result(30) == "Refunded."
    assert (await Screen().read(first)).text == "Refunded."
    [event] = await recorded(first, "handed_off")
    assert (event["agent"], event["to"], event["reason"]) == ("triage", "billing", "It is for billing.")
    assert "Agent 'triage' handed this to you. It is for billing." in model.requests[-1].text

    model.play(lambda request: "billing" if "You bill." in request.text else "triage")
    for names in ({}, {"skills": None}, {"skills": None, "playbook": "support"}):
        assert (await chat.say("And the other one?", **names)).value == "billing"
    assert (await chat.say("Hello", user="ben")).value == "triage"

    model.play([hand_off("triage"), "Sorted.", "Again."])
    assert [(await chat.say(text)).value for text in ("Where is my parcel?", "Thanks")] == ["Sorted.", "Again."]
    assert "You sort." in model.requests[-1].text


async def test_hand_offs_are_bounded_and_one_that_fails_does_not_stand(desk):
    chat, model = desk
    model.play(lambda request: hand_off("triage" if "You bill." in request.text else "billing"))
    with pytest.raises(TaskFailed, match="handed off 5 times") as caught:
        await chat.say("Hello")
    assert (caught.value.code, len(model.requests)) == ("too_many_handoffs", 6)
    model.play([hand_off("nobody")])
    with pytest.raises(TaskFailed, match="'nobody', which no worker has"):
        await chat.say("Hello again")
    with pytest.raises(DefinitionError, match="itself"):
        App("desk").model_agent("triage", instructions="You sort.", handoffs=["triage"])


async def test_a_model_agent_asks_its_user_and_makes_no_other_call_before_the_answer(desk):
    chat, model = desk
    model.play([ask("Shall I?", *hand_off("billing").calls), ask("Which invoice?"), "Found it."])
    assert (await chat.say("I was charged twice")).question == "Which invoice?"
    assert "must be the only call" in model.requests[-1].text
    assert (await chat.say("The one from March")).value == "Found it."
    assert "The one from March" in model.requests[-1].text
    assert len(model.requests) == 3
