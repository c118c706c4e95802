"""The app that `benchmarks.streaming` measures."""

from jitney import App, Context

app = App("streaming")
app.model_agent("talk", instructions="Answer.", capacity=2_000, max_seconds=600)


@app.agent()
async def count(ctx: Context, chunks: int) -> str:
    for _ in range(chunks):
        await ctx.emit("word ")
    return "done"
