"""A whole crew goes through a failover of PostgreSQL."""

import asyncio
from collections import Counter

from jitney import App, Context, Plan
from tests.support.servers.postgres import PostgresServer
from tests.support.waiting import until

TASKS = 120


async def test_no_task_is_lost_and_no_write_repeated_when_the_standby_is_promoted_under_load(tmp_path):
    app, paid = App("bank"), Counter()

    @app.tool
    async def pay(account: int) -> int:
        paid[account] += 1
        await asyncio.sleep(0.02)  # So that the primary dies between the start of some writes and their results.
        return 7 * account

    @app.agent(skills={"pay": 1}, capacity=8)
    async def payer(ctx: Context, account: int) -> int:
        return await ctx.call(pay, account=account)

    @app.playbook
    def payout(plan: Plan, account: int):
        return plan.step("pay", skills="pay", input={"account": account})

    with PostgresServer() as primary, PostgresServer(standby_of=primary) as standby:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        await until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")
        store = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
        async with app.embedded(tmp_path, store=store) as client:
            tasks = [await client.submit(playbook="payout", parameters={"account": it}) for it in range(TASKS)]
            await until(lambda: len(paid) >= 10)
            primary.kill()
            assert len(paid) < TASKS
            await asyncio.to_thread(standby.sql, "SELECT pg_promote()")

            async def all_have_ended():
                for review in await client.reviews.list():  # A person looks whether the payment was made.
                    assert review.kind == "in_doubt"
                    account = review.arguments["account"]
                    await (review.answer(7 * account) if account in paid else review.approve())
                return len(await client.tasks(state="succeeded", limit=TASKS)) == TASKS

            await until(all_have_ended, 120)
            assert [await task.result(timeout=60) for task in tasks] == [7 * account for account in range(TASKS)]
    assert paid == Counter(range(TASKS))
