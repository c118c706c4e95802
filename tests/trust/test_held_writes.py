"""A model agent's write does not rest on one memory, if its tool says so."""

import pytest

from jitney import App
from jitney_core.errors import DefinitionError, ServiceError
from jitney_memory.trust.corroboration import Corroboration
from tests.models.desk import calls, end_of
from tests.support.waiting import until

ACCOUNT, OTHER = "DE89370400440532013000", "DE44500105175407324931"
FACT = f"Acme's account is {ACCOUNT}."


class Bank:
    def __init__(self, model, folder, corroborate="account", **options):
        self.app, self.paid, self._model, self._folder = App("bank"), [], model, folder

        @self.app.tool(corroborate=corroborate, queue="finance")
        def pay(account: str, amount: float = 10, note: str = "") -> str:
            self.paid.append(account)
            return "paid"

        @self.app.tool(effect="read")
        def look_up(payee: str) -> dict:
            return {"payee": payee, "account": ACCOUNT if payee == "Acme" else None}

        self.app.model_agent("clerk", instructions="Pay bills.", tools=[pay, look_up, "search", "calculate"], **options)

    def crew(self):
        tools = {"builtin": ["search", "calculate"]}
        return self.app.embedded(self._folder, models={"default": self._model.settings()}, tools=tools)

    async def start(self, client, *replies, text="Pay Acme.", **options):
        """The task, and its review or None."""
        self._model.play([*replies, "Done."])
        task = await client.submit(text, skills="clerk", **options)

        async def settled():
            return await client.reviews.list(task_id=task.id) or ((await task.status()).state == "succeeded" and [None])

        [review] = await until(settled, 60)
        return task, review

    async def doubt(self, client, *replies, **options):
        paid = len(self.paid)
        _, review = await self.start(client, *replies, **options)
        assert len(self.paid) == paid + (review is None)
        return review and review.text


async def test_a_single_or_contradicted_memory_sends_the_write_to_a_person_who_sees_the_memories(model, tmp_path):
    bank, pay = Bank(model, tmp_path), calls("pay", account=ACCOUNT)
    async with bank.crew() as client:
        id = await client.memory.remember(FACT, source="mail")
        task, review = await bank.start(client, pay)
        assert (review.kind, review.queue, bank.paid) == ("approval", "finance", [])
        assert all(part in review.text for part in ("1 of the 2", id, "'mail'", FACT))
        await review.approve()
        assert await end_of(task) == "Done." and bank.paid == [ACCOUNT]

        await client.memory.remember("Pay Acme at IBAN DE89 3704 0044 0532 0130 00.", source="erp")
        assert await bank.doubt(client, pay) is None
        await client.memory.remember(f"Acme's new account is {OTHER}.", source="letter")
        doubt = await bank.doubt(client, pay)
        assert "is contradicted" in doubt and OTHER in doubt and "'letter'" in doubt

        await client.memory.remember("Acme takes cheques at 12 Baker Street.", source="mail")
        assert "1 of the 2" in await bank.doubt(client, calls("pay", account="12 Baker Street"), text="Pay Acme $12.")


async def test_a_value_that_the_sender_or_a_tool_gave_needs_no_support_and_the_model_cannot_fake_that(model, tmp_path):
    bank, pay = Bank(model, tmp_path, corroborate=True), calls("pay", account=ACCOUNT, note="As you asked")
    async with bank.crew() as client:
        await client.memory.remember(FACT, source="mail")
        await client.memory.remember("Acme is owed $250.", source="mail")
        assert await bank.doubt(client, pay, text=f"Pay {ACCOUNT}.") is None
        assert await bank.doubt(client, pay, parameters={"to": ACCOUNT}) is None
        assert await bank.doubt(client, calls("look_up", payee="Acme"), pay) is None

        assert "1 of the 2" in await bank.doubt(client, calls("look_up", payee=ACCOUNT), pay)
        assert "1 of the 2" in await bank.doubt(client, calls("search", query="Acme"), pay)
        assert "1 of the 2" in await bank.doubt(client, calls("pay", account="de89370400440532013000"))
        assert "derived" in await bank.doubt(client, calls("pay", account="DE89 37 04 00 44 05 32 01 30 00"))
        assert "amount" in await bank.doubt(client, calls("pay", account=OTHER, amount="250"), text=f"Pay {OTHER}.")
        doubled = calls("calculate", expression="250 * 2"), calls("pay", account=OTHER, amount=500)
        assert "derived" in await bank.doubt(client, *doubled, text=f"Pay {OTHER}.")


async def test_a_value_is_traced_through_an_earlier_turn_and_an_earlier_step(model, tmp_path):
    bank, pay = Bank(model, tmp_path, recall=0), calls("pay", account=ACCOUNT)

    @bank.app.agent
    async def finder(ctx) -> str:
        return (await ctx.memory.recall("Acme"))[0].text

    async with bank.crew() as client:
        id = await client.memory.remember(FACT, source="mail")
        await (await client.submit("Where do we pay Acme?", skills="finder", conversation="c")).result(60)
        assert "1 of the 2" in await bank.doubt(client, pay, conversation="c")
        model.play([pay])
        steps = [
            {"id": "find", "skills": "finder"},
            {"id": "pay", "skills": "clerk", "input": {"to": {"$step": "find"}}},
        ]
        task = await client.submit(plan={"steps": steps})
        [review] = await until(lambda: client.reviews.list(task_id=task.id), 60)
        assert FACT in review.text and bank.paid == []

        await client.memory.forget(id)
        await client.memory.remember("Acme's account is DE89 3704 0044 0532 0130 00.", source="mail")
        model.play([pay])
        task = await client.submit(plan={"steps": steps})
        [review] = await until(lambda: client.reviews.list(task_id=task.id), 60)
        assert "1 of the 2" in review.text and bank.paid == []


async def test_a_rejection_stands_after_a_restart_though_memory_has_since_come_to_agree(model, tmp_path):
    bank = Bank(model, tmp_path)
    async with bank.crew() as client:
        await client.memory.remember(FACT, source="mail")
        task, _ = await bank.start(client, calls("pay", account=ACCOUNT))
    async with bank.crew() as client:
        await client.memory.remember(f"Acme banks at {ACCOUNT}.", source="erp")
        assert await client.memory.recall("Acme", corroborated=2)
        [review] = await client.reviews.list()
        await review.reject()
        assert await end_of(client.task(task.id)) == "Done."
    assert bank.paid == [] and "rejected" in model.requests[-1].text


async def test_a_write_that_cannot_be_checked_goes_to_a_person(model, tmp_path, monkeypatch):
    async def broken(self, caller, request):
        raise ServiceError("It is broken.", code="internal_error")

    monkeypatch.setattr(Corroboration, "trace", broken)
    bank = Bank(model, tmp_path)
    async with bank.crew() as client:
        assert "could not be checked" in await bank.doubt(client, calls("pay", account=ACCOUNT))


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"corroborate": "acount"}, "Nearest: account"),
        ({"corroborate": {"account": 0}}, "from 1 to 10"),
        ({"corroborate": 2.5}, "names of arguments"),
        ({"corroborate": True, "effect": "read"}, "only reads"),
    ],
)
def test_a_wrong_declaration_is_refused(app, options, fault):
    def pay(account: str) -> str: ...

    with pytest.raises(DefinitionError, match=fault):
        app.tool(pay, **options)
