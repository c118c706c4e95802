"""Files as parameters, arguments and results, and whose they are."""

import sqlite3

import pytest

from jitney import File, InputError, ServiceError, TaskFailed, ToolError
from jitney.roles import run_roles
from jitney_core.settings import load_settings
from tests.files.studio import Album, calling, noise
from tests.support.waiting import until

MEGABYTES_2 = 2_000_000


def bytes_in(folder):
    """Of every value in every table, for each database."""
    sizes = {}
    for path in folder.glob("**/*.db"):
        database = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
        tables = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
        cells = (cell for table in tables for row in database.execute(f"select * from {table}") for cell in row)
        sizes[path.name] = sum(len(cell) for cell in cells if isinstance(cell, bytes | str))
        database.close()
    return sizes


async def test_a_file_that_goes_through_two_agents_and_two_tool_calls_is_stored_once(client, tmp_path):
    photo, before = File("photo.jpg", noise(MEGABYTES_2)), bytes_in(tmp_path)
    task = await client.submit(playbook="develop", parameters={"photo": photo}, files=[photo])
    assert (await task.result()).data == photo.data
    grown = {name: size - before[name] for name, size in bytes_in(tmp_path).items()}
    assert MEGABYTES_2 < sum(grown.values()) < MEGABYTES_2 * 1.02  # The store and the bus together.
    assert len(repr(await task.journal())) < 20_000  # It is all that a supervisor knows of the task.


async def test_files_in_models_and_lists_reach_a_worker_that_has_only_the_bus(studio, backend, tmp_path):
    photos = [File("海 边.raw", noise(400_000)), File("empty", b"")]
    without_store = load_settings(**backend | {"store": f"sqlite:///{tmp_path / 'unused'}"})
    async with (
        run_roles(studio.app, ["supervisor", "tools", "memory"], load_settings(**backend)) as crew,
        run_roles(studio.app, ["worker"], without_store),
    ):
        task = await crew.client.submit(
            skills="bind", parameters={"album": Album(title="Sea", photos=photos)}, user="ana"
        )
        album = await task.result()
    assert studio.printed == [photo.data for photo in photos]
    assert [(it.name, it.data) for it in album["photos"]] == [(f"print of {it.name}", it.data[::-1]) for it in photos]
    assert album["cover"].data == photos[0].data[::-1]


async def test_a_step_that_runs_again_finds_its_files_and_repeats_no_write(client, studio):
    task = await client.submit(skills="draw")
    await until(lambda: studio.printed)
    with pytest.raises(InputError, match=r"client\.files\.upload"):
        await task.send("signed", File("signed.txt", b"Ana"))
    await task.send("signed", await client.files.upload(File("signed.txt", b"Ana")))
    assert await task.result() == ["Ana", "late"]
    assert len(studio.printed) == 1


async def test_attachments_reach_an_agent_and_are_part_of_what_makes_a_task_the_same(client):
    async def submit(data):
        return await (await client.submit(skills="attached", files=[File("a b", data)], task_id="t")).result()

    for _ in range(2):
        assert [(file.name, file.data) for file in await submit(b"one")] == [("a b", b"ONE")]
    with pytest.raises(Exception, match="other content"):
        await submit(b"two")
    with pytest.raises(InputError, match="Give a list"):
        await client.submit(skills="attached", files=["photo.jpg"])


async def test_a_client_calls_a_tool_with_a_file_and_gets_one(client):
    made = await client.tools.call("print_out", {"photo": File("a", b"abc")}, tenant="acme")
    assert made["sheet"].data == b"cba"


@pytest.mark.parametrize("other", [{"tenant": "globex", "user": "ana"}, {"tenant": "acme", "user": "bo"}])
async def test_a_reference_opens_no_file_of_another_tenant_or_user(client, studio, other):
    reference = (await client.files.upload(File("pay.txt", b"private"), tenant="acme", user="ana")).reference()
    with pytest.raises(InputError, match=r"no file 'pay\.txt' for this tenant and user"):
        await client.submit(skills="inspect", parameters={"photo": reference}, **other)
    with pytest.raises(ServiceError, match="no file"):
        await client.files.download(reference, **other)
    with pytest.raises(ToolError, match="no file"):
        await client.tools.call("print_out", {"photo": reference}, **other)

    # A plan puts the reference together, as a model might, so that nothing checks it on the way in.
    forged, parameters = reference | {"jitney_file": {"$param": "id"}}, {"id": reference["jitney_file"]}
    for plan in (
        calling("print_out", photo=forged),
        {"steps": [{"id": "s", "skills": "inspect", "input": {"photo": forged}}]},
    ):
        with pytest.raises(TaskFailed) as failure:
            await (await client.submit(plan=plan, parameters=parameters, **other)).result()
        assert failure.value.code == "unknown_file"
    assert studio.printed == []

    plan = {"steps": [{"id": "s", "skills": "repeat", "input": {"value": forged}}]}
    returned = await (await client.submit(plan=plan, parameters=parameters, **other)).result()
    with pytest.raises(InputError, match="no file"):
        _ = returned.data
