from datetime import timedelta

import pytest

from jitney import App, Context, InputError

app = App("diary")


@app.tool
def note(day: int) -> int:
    return day


@app.agent(skills="daily")
async def daily(ctx: Context, days: int) -> str:
    for day in range(1, days + 1):
        await ctx.sleep(timedelta(days=1))
        await ctx.call(note, day=day)
    return "done"


@app.agent(skills="listen")
def listener(ctx: Context) -> str:
    return ctx.wait_for("word")


def test_each_timer_in_the_skipped_time_fires_in_turn_and_none_after_it(jitney_crew):
    crew = jitney_crew(app)
    first = crew.client.submit(skills="daily", parameters={"days": 1})
    crew.skip(timedelta(days=30))
    task = crew.client.submit(skills="daily", parameters={"days": 5}, start_at=timedelta(days=1))
    crew.skip(timedelta(days=3, hours=12))
    assert [arguments["day"] for _, arguments in crew.calls] == [1, 1, 2]
    assert crew.result(task) == crew.result(first) == "done"
    with pytest.raises(InputError, match="time to skip"):
        crew.skip(-1)


def test_a_wait_that_no_time_would_end_fails_the_test_and_says_what_to_do(jitney_crew):
    with pytest.raises(AssertionError, match=r"No time will end.*'word'"):
        jitney_crew(app).run(skills="listen")
