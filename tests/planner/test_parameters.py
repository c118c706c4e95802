import pytest

from jitney import TaskRefused
from tests.planner.shop import open_review, recorded


@pytest.fixture(autouse=True)
def playbooks(shop):
    shop.with_playbooks()


async def refusal_of(client, text, **more):
    with pytest.raises(TaskRefused) as refusal:
        await (await client.submit(text, **more)).result(30)
    return refusal.value.code


async def test_a_missing_parameter_is_taken_from_the_conversation_and_never_guessed(shop, tmp_path):
    chat = {"conversation": "c", "playbook": "order_status"}
    async with shop.app.embedded(tmp_path, planner={"missing_parameter": "refuse"}) as client:
        assert await refusal_of(client, "Where is it?", **chat) == "missing_parameter"
        for order in ("A-1041", "A-1042"):
            await (await client.submit(f"Where are my 3 mugs, order {order}?", **chat)).result(30)
        assert await (await client.submit("And now?", **chat)).result(30) == "A-1042"

        assert await refusal_of(client, "And now?", **chat, tenant="other") == "missing_parameter"
        assert await refusal_of(client, "Refund it", conversation="c", playbook="refund_order") == "missing_parameter"
        assert await refusal_of(client, "A-2001 or A-2002?", **chat) == "ambiguous_parameter"
    assert not shop.refunds


async def test_a_person_is_asked_for_the_playbook_and_then_for_each_parameter_by_name(shop, tmp_path):
    planner = {"unsure": "ask", "missing_parameter": "ask"}
    async with shop.app.embedded(tmp_path, planner=planner, routing={"min_confidence": 1}) as client:
        task = await client.submit("Do the needful")
        answers = [("Which playbook", "refund_order"), ("'order_id'", "1042"), ("does not fit", "A-1042")]
        for question, answer in [*answers, ("'amount'", 12.5)]:
            review = await open_review(client, task)
            assert question in review.text
            await review.answer(answer)
        assert await task.result(30) == "paid"
        assert "A person chose the playbook" in (await recorded(task, "planned"))[0]["reason"]

        task = await client.submit("Do something else")
        await (await open_review(client, task)).reject()
        with pytest.raises(TaskRefused, match="fits no playbook"):
            await task.result(30)
    assert shop.refunds == [("A-1042", 12.5)]


async def test_one_model_call_may_read_the_arguments_but_not_invent_them(crew, model, shop):
    text, refund = "Refund 5 for A-1042, not 9 for A-1043", {"playbook": "refund_order"}
    model.play([{"order_id": "A-1042", "amount": 5}, {"order_id": "A-9999"}, {"order_id": "A-1042", "amount": 1042}])
    async with crew() as client:
        task = await client.submit(text, **refund)
        review = await open_review(client, task)
        assert (review.kind, shop.refunds) == ("confirm", [])
        await review.approve()
        assert await task.result(30) == "paid"
        assert len(model.requests) == 1
        assert await refusal_of(client, text, **refund) == "ambiguous_parameter"
        assert await refusal_of(client, "Refund A-1042", **refund) == "missing_parameter"
    assert shop.refunds == [("A-1042", 5)]


@pytest.mark.parametrize("words", ["¥90", "$90 million", "half of $90"])
async def test_a_model_cannot_take_part_of_an_amount_or_drop_its_currency(crew, model, shop, words):
    model.play([{"order_id": "A-1042", "amount": 90}])
    async with crew() as client:
        text = f"Refund {words} for A-1042, not $5"
        assert await refusal_of(client, text, playbook="refund_order") == "ambiguous_parameter"
    assert len(model.requests) == 1
