"""Files through HTTP, the console and the command line."""

import asyncio
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from jitney import File, connect
from jitney_core import limits
from tests.cli.shell import Shell
from tests.files.studio import PNG, noise
from tests.web.browser import browser_page, button, sign_in
from tests.web.rig import TOKENS, http, secret, web_role

PAGE = b"<script>document.title = 'ran'</script>"


@pytest.fixture
async def url(client, sqlite_backend):
    async with web_role(sqlite_backend, tokens=TOKENS, requests_per_second=10_000) as url:
        yield url


async def test_a_client_behind_the_api_sends_and_gets_files(url):
    files = [File("发票 1+1=2 & 100%", noise(2_000_000)), File("empty.txt", b"")]
    async with connect(url=url, token=secret("acme")) as acme:
        returned = await (await acme.submit(skills="attached", files=files, user="ana")).result()
    assert [(it.name, it.data) for it in returned] == [(it.name, it.data.upper()) for it in files]


async def test_an_upload_is_only_for_its_own_tenant_and_user(url):
    async with http(url, "acme") as acme, http(url, "globex") as globex, http(url, "viewer") as viewer:
        form = {"content-type": "application/x-www-form-urlencoded"}  # As curl sends it.
        reference = (await acme.post("/files?name=IMG_1&user=ana", content=PNG, headers=form)).json()
        assert reference["media_type"] == "image/png"
        path, task = f"/files/{reference['jitney_file']}", {"skills": "attached", "files": [reference], "user": "ana"}
        assert (await acme.get(f"{path}?user=ana")).content == PNG
        assert (await acme.post("/tasks", json=task)).status_code == 202
        refusals = [
            await acme.get(f"{path}?user=bo"),
            await globex.get(f"{path}?user=ana"),
            await globex.get(f"{path}?user=ana&tenant=acme"),
            await globex.post("/tasks", json=task),
            await viewer.post("/files", content=PNG),
            await acme.get("/files/..%2Fx"),
            await acme.post("/tasks", json=task | {"files": ["photo.jpg"]}),
        ]
    assert [it.status_code for it in refusals] == [404, 404, 403, 400, 403, 400, 400]


async def test_a_download_is_never_a_page_and_its_name_stays_in_its_header(url):
    async with http(url, "acme") as acme:
        reference = (await acme.post("/files?name=a.html", content=PAGE, headers={"content-type": "text/html"})).json()
        reply = await acme.get(f"/files/{reference['jitney_file']}", params={"name": '../页 "a";\r\nx-more: 1.html'})
    assert (reply.headers["content-type"], reply.headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    kind, in_ascii, exact = reply.headers["content-disposition"].split("; ")
    assert (kind, in_ascii) == ("attachment", 'filename="_ _a____x-more_ 1.html"')
    assert unquote(exact) == "filename*=UTF-8''页 \"a\";__x-more: 1.html"


@pytest.mark.parametrize("framing", ["content-length: 5000", "transfer-encoding: chunked"])
async def test_an_upload_past_the_limit_is_refused_before_it_has_ended(url, monkeypatch, framing):
    monkeypatch.setattr(limits, "FILE_BYTES", 1_000)
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    start = "800\r\n" + "a" * 0x800 + "\r\n" if "chunked" in framing else ""
    headers = f"host: localhost\r\nauthorization: Bearer {secret('acme')}\r\n{framing}"
    writer.write(f"POST /api/v1/files HTTP/1.1\r\n{headers}\r\n\r\n{start}".encode())
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_the_console_offers_a_tasks_files_as_downloads(url, client):
    task = await client.submit(skills="attached", files=[File("<b>页.html", PAGE)], tenant="acme", user="ana")
    await task.result()
    async with browser_page() as page:
        await sign_in(page, f"{url}/#/tasks/{task.id}", "acme")
        async with page.expect_download() as started:
            await button(page, "<b>页.html").first.click()
        download = await started.value
        assert download.suggested_filename.endswith("页.html")
        assert Path(await download.path()).read_bytes() == PAGE
        assert await page.title() != "ran"


APP = """
from jitney import App, Context, File

app = App("shop")


@app.agent
async def join(ctx: Context, cover: File) -> list[File]:
    data = b"".join(file.data for file in [cover, *await ctx.files()])
    return [File("../.profile", data), File("报告 1.txt", data)]
"""


def test_the_command_line_sends_files_and_saves_them_without_overwriting(tmp_path):
    with Shell(tmp_path, APP) as shell:
        (tmp_path / "报告 1.txt").write_text("mine")
        (tmp_path / "cover").write_text("all ")
        flags = ["--id", "t", "--skills", "join", "--user", "ana", "--param-file", "cover=cover"]
        assert "absent.jpg" in shell.run("run", *flags, "--attach", "absent.jpg", code=2).stderr
        assert "jitney download t" in shell.run("run", *flags, "--attach", "报告 1.txt").stderr
        saved = shell.json("download", "t")
    assert saved == ["_profile", "报告 1 (2).txt"]
    assert [(tmp_path / name).read_text() for name in (*saved, "报告 1.txt")] == ["all mine", "all mine", "mine"]
