from datetime import datetime

import pytest

from jitney import Fail
from jitney_core.errors import DefinitionError, ServiceError, ToolError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import DESCRIBE, Describe, InDoubt, Raised, Returned
from jitney_core.values.environment import mask_environment
from jitney_tools.sources.python import PythonTool
from jitney_tools.sources.secrets import Secrets
from tests.tools.rig import call, use


def book(start: datetime, end: datetime | None = None):
    return "booked"


def pay(amount: int, tenant: str = ""):
    return "paid"


async def test_a_rule_across_fields_names_the_values_and_compares_times_in_one_zone(rig):
    service = await rig.serve(book, rules={"end >= start": "A stay cannot end before it starts."})
    refused = await use(service, "book", start="2025-01-01T10:00:00Z", end="2025-01-01T11:00:00+02:00")
    assert (refused.code, refused.kind) == ("invalid_arguments", "fatal")
    assert all(part in refused.message for part in ("end >= start", "2025-01-01T09:00", "cannot end before"))
    assert (await use(service, "book", start="2025-01-01T11:00:00+02:00", end="2025-01-01T10:00:00Z")).value == "booked"
    assert (await use(service, "book", start="2025-01-01T10:00:00Z")).value == "booked"


@pytest.mark.parametrize(
    ("who", "amount", "allowed"),
    [
        ({"agent": "clerk"}, 5, True),
        ({"agent": "clerk"}, 500, False),
        ({"agent": "clerk", "tenant": "bank"}, 500, True),
        ({"agent": "writer"}, 5, False),
    ],
)
async def test_permission_depends_on_the_caller_and_never_on_what_an_argument_claims(rig, who, amount, allowed):
    service = await rig.serve(pay, allow="caller.agent == 'clerk' && (amount < 100 || caller.tenant == 'bank')")
    reply = await use(service, "pay", who, amount=amount, tenant="bank")
    assert isinstance(reply, Returned) if allowed else reply.code == "forbidden"


def test_a_rule_may_not_leave_open_whose_tenant_it_means():
    with pytest.raises(DefinitionError, match=r"arguments\.tenant, or caller\.tenant"):
        PythonTool(pay, allow="tenant == 'bank'")


async def test_a_prompt_is_shown_only_the_tools_that_its_caller_might_call(rig):
    service = await rig.serve_tools(
        PythonTool(pay, allow="amount < 100 && caller.agent == 'clerk'", not_for="Gifts.", fields={"amount": "Cents."}),
        PythonTool(book),
    )
    describe = service.handlers[DESCRIBE]
    assert [spec.name for spec in await describe(Caller(agent="writer"), Describe())] == ["book"]
    [spec] = await describe(Caller(agent="clerk"), Describe(["pay", "missing"]))
    assert (spec.not_for, spec.input["properties"]["amount"]["description"]) == ("Gifts.", "Cents.")
    assert "pay" not in (await use(service, "pai", {"agent": "writer"})).message


async def test_an_error_comes_with_its_recovery_and_without_the_environments_secrets(rig, monkeypatch, capsys):
    monkeypatch.setenv("SHOP_API_KEY", "hunter2-hunter2")

    def find(crash: bool):
        raise (RuntimeError if crash else lambda text: ToolError(text, code="gone"))(
            "Bad key " + "hunter2-" + "hunter2"
        )

    service = await rig.serve(find, effect="read", errors={"gone": "Ask for the id again."})
    assert (await use(service, "find", crash=False)).message == "Bad key *** Ask for the id again."
    assert "Bad key ***" in (await use(service, "find", crash=True)).message
    assert "hunter2-hunter2" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("SHOP_AUTH", "hunter2-hunter2", "***"),
        ("DB_PASS", "hunter2-hunter2", "***"),
        ("DATABASE_URL", "postgresql://shop:hunter2-hunter2@db/shop", "postgresql://shop:***@db/shop"),
        ("GIT_AUTHOR_NAME", "hunter2-hunter2", "hunter2-hunter2"),
    ],
)
def test_a_credential_is_known_by_its_name_or_its_place_in_a_url(monkeypatch, name, value, shown):
    monkeypatch.setenv(name, value)
    secrets = Secrets()
    assert secrets.mask_result([secrets.expand(f"${{{name}}}")]) == [shown]
    assert mask_environment(value) == shown


async def test_a_refusal_comes_with_its_recovery_too(rig):
    def find(id: int): ...

    service = await rig.serve(find, effect="read", errors={"invalid_arguments": "Ask for the id."})
    assert (await use(service, "find", id="x")).message.endswith('(got "x"). Ask for the id.')


async def test_fail_is_final_in_a_read_and_leaves_a_write_in_doubt(rig):
    def find():
        raise Fail("No such order.", code="unknown_order")

    assert await use(await rig.serve(find, effect="read"), "find") == Raised("No such order.", "unknown_order", "fatal")
    assert isinstance(await use(await rig.serve(find), "find"), InDoubt)


async def test_a_result_that_breaks_the_output_schema_fails_a_read_and_sends_a_write_to_a_person(rig):
    def count() -> int:
        return "many"

    assert (await use(await rig.serve(count, effect="read"), "count")).code == "bad_result"
    written = await use(await rig.serve(count, queue="ops"), "count")
    assert (written.review.queue, written.review.result) == ("ops", "many")
    assert "must be an integer" in written.review.text


@pytest.mark.parametrize(("effect", "review"), [("write", True), ("write", "amount > 10"), ("read", "result > 10")])
async def test_a_direct_call_that_needs_review_is_refused_having_done_nothing(rig, effect, review):
    runs = []

    def quote(amount: int) -> int:
        runs.append(amount)
        return amount * 1_111

    reply = await call(await rig.serve(quote, effect=effect, review=review), {"amount": 50}, task="")
    assert (reply.code, "55550" in reply.message, bool(runs)) == ("needs_review", False, effect == "read")


async def test_a_direct_write_whose_result_needs_review_says_that_it_took_effect(rig):
    def lend(amount: int) -> int:
        return amount

    service = await rig.serve(lend, review="result > 10")
    assert (await call(service, {"amount": 5}, task="")).value == 5
    with pytest.raises(ServiceError, match="took effect, and its result is withheld"):
        await call(service, {"amount": 50}, id="c2", task="")
