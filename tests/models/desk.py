"""What the tests of model agents share."""

from jitney import TaskFailed
from jitney.testing.model import Reply


def calls(name, text="", **arguments):
    return Reply(text, [(name, arguments)])


def embedded(app, folder, model, **settings):
    return app.embedded(folder / "state", models={"default": model.settings(**settings)}, backoff_seconds=0)


async def outcome(client, text="Help.", skills="helper", **options):
    """The task's result, or its failure."""
    return await end_of(await client.submit(text, skills=skills, **options))


async def end_of(task):
    try:
        return await task.result(timeout=90)
    except TaskFailed as failure:
        return failure


async def run(app, folder, model, text="Help.", **settings):
    async with embedded(app, folder, model, **settings) as client:
        return await outcome(client, text)
