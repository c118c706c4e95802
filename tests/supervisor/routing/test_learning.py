import pytest

from jitney import App, Plan, TaskFailed
from jitney_core.settings import Settings
from jitney_supervisor.routing.feedback import MOST_KEPT, Feedback, FeedbackStore
from jitney_supervisor.routing.router import Router
from tests.operations.erasing import erase
from tests.planner.shop import open_review
from tests.supervisor.routing.test_router import DESK, EXAMPLES
from tests.support.stores import opened_store
from tests.support.waiting import until

JARGON, ITS_LIKE = "run a zebra on the north ledger", "north ledger needs a zebra run"


@pytest.fixture
async def store(sqlite_backend):
    async with opened_store(Settings(**sqlite_backend)) as store:
        yield store


@pytest.fixture
def route(store, sqlite_backend):
    """Each call is that of a supervisor that has just started."""
    return lambda text, tenant, **settings: Router(store, Settings(**sqlite_backend, **settings)).route(
        text, DESK, tenant
    )


async def test_a_choice_teaches_only_its_tenant_until_its_user_is_erased(store, route):
    feedback = FeedbackStore(store)
    await feedback.add(
        "acme", {"t1": Feedback(JARGON, "refund", True, "ana", 0), "t2": Feedback("x", "gone", True, "", 0)}
    )
    learned = await route(ITS_LIKE, "acme")
    assert (learned.playbook, learned.learned) == ("refund", True)
    assert (await route(ITS_LIKE, "acme", embedding={"model": "./absent"})).playbook == "refund"
    assert (await route(ITS_LIKE, "rival")).playbook is None
    assert (await route(ITS_LIKE, "acme", routing={"learn": False})).playbook is None
    assert not (await route("please reimburse me", "acme")).learned
    assert [await feedback.erase("acme", user) for user in ("bob", "ana")] == [0, 1]
    assert (await route(ITS_LIKE, "acme")).playbook is None


async def test_refusals_count_against_a_route_but_never_against_an_example(store, route):
    text, routes = "I do not want a refund", []
    for number in range(8):
        routes.append(await route(text, "acme"))
        await FeedbackStore(store).add("acme", {f"t{number}": Feedback(text, "refund", False, "ana", number)})
    confidences = [it.confidence for it in routes if it.candidates[0] == "refund"]
    assert confidences == sorted(set(confidences), reverse=True)
    assert [it.playbook for it in (routes[1], routes[-1])] == ["refund", None]
    assert (await route("I want a refund", "acme")).playbook == "refund"


async def test_a_busy_playbook_loses_its_oldest_feedback_and_a_quiet_one_keeps_its_own(store):
    feedback = FeedbackStore(store)
    await feedback.add("acme", {"quiet": Feedback("x", "password", True, "", -1)})
    await feedback.add("acme", {str(at): Feedback("x", "refund", True, "", at) for at in range(MOST_KEPT + 1)})
    assert set(await feedback.read("acme")) == {"quiet", *map(str, range(2, MOST_KEPT + 1))}


async def test_a_route_that_was_learned_never_writes_unasked_and_goes_with_its_task(tmp_path):
    app, paid = App("desk"), []

    @app.tool
    def pay() -> None:
        paid.append(1)

    @app.playbook(examples=EXAMPLES["refund"], confirm=False)
    def refund(plan: Plan):
        return plan.step("pay", tool=pay)

    @app.playbook
    def audit(plan: Plan):
        return plan.step("pay", tool=pay)

    async with app.embedded(tmp_path, planner={"unsure": "ask"}) as client:
        feedback = FeedbackStore(client._transport._store)

        async def verdicts_are(expected):
            return {task_id: (it.fits, it.user) for task_id, it in (await feedback.read("")).items()} == expected

        async def is_learned():
            return (await client.route(ITS_LIKE)).learned

        chosen = await client.submit(JARGON, user="ana")
        await (await open_review(client, chosen)).answer("refund")
        await chosen.result(30)
        await until(is_learned)

        confirmed = await client.submit(ITS_LIKE, user="bob")
        review = await open_review(client, confirmed)
        assert review.kind == "confirm" and paid == [1]
        await review.approve()
        await confirmed.result(30)

        refused = await client.submit(JARGON, user="cy")
        await (await open_review(client, refused)).reject()
        with pytest.raises(TaskFailed):
            await refused.result(30)
        await (await client.submit(JARGON, playbook="audit", user="dan")).result(30)  # He refused nothing.
        corrected = await client.submit(JARGON, playbook="audit", user="cy")
        others = {confirmed.id: (True, "bob"), refused.id: (False, "cy"), corrected.id: (True, "cy")}
        await until(lambda: verdicts_are({chosen.id: (True, "ana")} | others))
        await erase(client, chosen.id)
        await until(lambda: verdicts_are(others))
