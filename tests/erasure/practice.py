"""An app that puts what it is told wherever a crew can keep it, and a way to find it there again."""

import asyncio
import json
import subprocess
import sys
import uuid
import zlib
from collections import Counter
from contextlib import suppress
from datetime import timedelta

from jitney import App, Context, Fail, File, TaskError, ToolError
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.services.citations import CHECK, CheckCitations
from jitney_core.services.memory import REMEMBER, Remember
from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, ToolCall
from jitney_core.tasks.repository.packed import unpack
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from jitney_supervisor.routing.feedback import Feedback, FeedbackStore
from tests.support.waiting import until

app = App("practice")
calls = Counter()


@app.tool(once="invoice")
def pay(invoice: str, iban: str) -> str:
    calls["pay", invoice] += 1
    return f"paid to {iban}"


@app.tool(once="invoice")
def pay_unsurely(invoice: str, iban: str) -> str:
    raise ConnectionError("The line dropped.")


@app.tool(effect="read", stale=True)
def look_up(name: str, times: int = 1) -> str:
    """Look up a patient's record."""
    return f"record of {name} " * times


@app.tool
def unbook(name: str, firm: bool) -> str:
    if firm:
        raise ToolError(f"The booking of {name} is firm.")
    calls["unbook", name] += 1
    return "free"


@app.tool(undo=unbook)
def book(name: str, firm: bool) -> str:
    return f"booked for {name}"


@app.tool(needs_approval=True)
def prescribe(name: str) -> str:
    return name


@app.agent(capacity=50)
async def doctor(ctx: Context, do: str, name: str):
    match do:
        case "visit":
            await ctx.emit(f"Hello {name}")
            await ctx.memory.remember(f"{name} is allergic to nuts")
            await ctx.memory.remember(f"{name} parks in the yard", scope="house")
            await ctx.memory.working.set("patient", name)
            await ctx.call(look_up, name=name)
            return [await ctx.call(pay, invoice=f"bill-{name}", iban=name), File("letter.txt", name.encode())]
        case "book" | "book firmly":
            await ctx.call(book, name=name, firm=do == "book firmly")
            await ctx.sleep(timedelta(days=3))
        case "prescribe":
            await ctx.call(prescribe, name=name)
        case "pay":
            await ctx.call(pay_unsurely, invoice=f"late-{name}", iban=name)
        case "chatter":
            for number in range(1_000):
                await ctx.memory.remember(f"{name} said {number} things")
                calls["chatter", name] += 1
                await asyncio.sleep(0.2)
        case "fail":
            raise Fail(f"{name} did not come")
    return name


@app.playbook(examples=["I would like to see the doctor", "book me a visit"])
def consult(plan, do: str, name: str):
    return plan.step("see", skills="doctor", input={"do": do, "name": name})


async def plant(crew, marker, tenant, user):
    """Returns the tasks by what they do. Their ids hold no marker."""
    client, bus, who, tasks = crew.client, crew.bus, {"tenant": tenant, "user": user}, {}

    async def submit(label, do, name=marker, **options):
        text, parameters = f"Remember that my name is {marker}.", {"do": do, "name": name}
        options |= who | {"labels": {"patient": marker}, "task_id": f"{label}-{uuid.uuid4().hex[:8]}"}
        tasks[label] = await client.submit(text, playbook="consult", parameters=parameters, **options)
        return tasks[label]

    scan = File(f"{marker}.txt", f"scan of {marker}".encode())
    visit = await submit("visit", "visit", conversation=f"chat-{marker}", files=[scan])
    async for _ in visit.stream():
        pass
    await visit.feedback(0, f"I am {marker}, and unhappy")
    await (await submit("large", "echo", marker * 30_000)).result()
    with suppress(TaskError):
        await (await submit("failed", "fail")).result()
    tasks["retry"] = await tasks["failed"].retry()

    await submit("asleep", "book", conversation=f"chat-{marker}")
    await submit("queued", "echo", conversation=f"chat-{marker}")
    await submit("firm", "book firmly", key=f"key-{marker}")
    await submit("in-line", "echo", key=f"key-{marker}")
    await submit("later", "echo", start_at=timedelta(days=1))
    await submit("review", "prescribe")
    await submit("doubt", "pay")
    await tasks["asleep"].send("unasked", marker)

    await FeedbackStore(crew.store).add(tenant, {visit.id: Feedback(marker, "consult", True, user, 0.0)})
    await client.files.upload(File("unused.txt", marker.encode() * 2), **who)
    await client.memory.remember(f"{marker} has moved", tenant=tenant, scope=f"user:{user}")
    await client.tools.call(pay, {"invoice": f"direct-{marker}", "iban": marker}, **who)
    await client.tools.call(look_up, {"name": marker * 30_000}, request=f"the record of {marker}", **who)
    await client._transport.request(CHECK, CheckCitations([f"Diary of {marker}"]), Caller(**who))
    await client._transport.request(REMEMBER, Remember("It rains", scope="house", source=user), Caller(tenant=tenant))
    paged = ToolCall("paged", "look_up", {"name": marker, "times": 500}, page_characters=500)
    await client._transport.request(CALL, paged, Caller(**who))

    def request(text):
        return AgentMessage(task_id=visit.id, task_request=Request(text, **who).to_wire()).SerializeToString()

    misspelt = json.dumps({"task_id": "x", "task_request": {"txet": marker, **who}}).encode()
    lane = Lane(Topic.TASKS, partition_of(visit.id, bus.partitions))
    await bus.publish([Outgoing(lane, None, it) for it in (request(marker), request(marker * 30_000), misspelt)])

    async def all_wait():
        states = [(await tasks[it].status()).state for it in ("review", "doubt", "retry")]
        booked = [
            any(event.kind == "call_recorded" for event in await tasks[it].journal()) for it in ("asleep", "firm")
        ]
        return states == ["review", "review", "failed"] and all(booked)

    await until(all_wait)
    return tasks


async def tables_holding(store, marker):
    """By kind, as in `ledger` for `ledger:t1`. Every row is searched, with its key, its table's name and unpacked."""
    found = set()
    async for batch in store.dump():
        for table, key, value in batch:
            if table.name == "packed":
                value = b"".join(event.SerializeToString() for event in unpack(key, value, []))
            with suppress(zlib.error):
                value += zlib.decompress(value.removeprefix(b"*"))
            if marker.encode() in f"{table.name} {key}".encode() + value:
                name = table.name.partition(":")[0].replace("packed", "journal")
                found.add("once" if table.shard.startswith("once") else name)
    return found


def files_holding(folder, marker):
    """In another process, since closing a file drops the locks that this process's SQLite has on it."""
    search = (
        "import pathlib, sys; files = filter(pathlib.Path.is_file, pathlib.Path(sys.argv[1]).rglob('*'));"
        "print(*(it.name for it in files if sys.argv[2].encode() in it.read_bytes()))"
    )
    return subprocess.check_output([sys.executable, "-Sc", search, folder, marker], text=True).split()
