import pytest
from structlog.testing import capture_logs

from jitney_core.errors import DefinitionError
from jitney_core.services.tools import NeedsPermit
from jitney_tools.sources.python import PythonTool
from tests.support.waiting import until
from tests.tools.rig import use

PING = "name: ping\nhttp: {url: 'http://127.0.0.1/ping'}\n"


def refund(amount: int):
    return "paid"


def owners(service):
    return {spec.name: spec.owner for spec in service.manifest.tools}


async def test_a_file_takes_effect_when_changed_and_keeps_its_last_good_version_when_broken(rig, tmp_path):
    folder = tmp_path / "tools"
    folder.mkdir()
    (folder / "a.yaml").write_text("name: refund\nowner: ana\n")
    service = await rig.serve_tools(PythonTool(refund), files=[str(folder)])
    assert (await use(service, "refund", amount=500)).value == "paid"

    (folder / "a.yaml").write_text("name: refund\nowner: ben\nneeds_approval: amount > 100\n")
    await until(lambda: owners(service) == {"refund": "ben"})
    with capture_logs() as logs:
        (folder / "a.yaml").write_text("name: refund\nowner: cy\nneeds_approval: amuont > 100\n")
        (folder / "b.yml").write_text(PING)
        await until(lambda: "ping" in owners(service) and any("reason" in log for log in logs))
    assert any("a.yaml, line 3" in log.get("reason", "") for log in logs)
    assert isinstance(await use(service, "refund", amount=500), NeedsPermit)

    (folder / "a.yaml").unlink()
    (folder / "b.yml").rename(folder / "c.yml")
    await until(lambda: owners(service) == {"ping": "", "refund": ""})


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("", 1, "empty"),
        ("name: a\n\tb: 1", 2, "tabs"),
        ("- name: refund\n- name: refund", 2, "twice"),
        ("tools:\n  - name: refund\n    retires: 3", 3, "retries"),
        ("name: refund\n\nrate: fast", 3, "100/minute"),
        ("name: refund\nonce: order", 2, "not an argument"),
        ("\nname: refnud\nneeds_approval: true", 2, "Nearest: refund"),
        ("name: refund\nparameters: {a: string}", 2, "nothing to run"),
        ("name: a\nparameters:\n  id: strng\nhttp: {url: 'http://127.0.0.1/'}", 3, "Nearest: string"),
        ("name: a\ninput: {$ref: 'other.json'}\nhttp: {url: 'http://127.0.0.1/'}", 2, "schema cannot be used"),
        ("name: a\nhttp:\n  url: http://127.0.0.1/{id}", 3, "not an argument"),
        ("name: a\nparameters: {h: string}\nhttp:\n  url: http://{h}/x", 4, "holds no argument"),
        ("name: a\nparameters: {h: string}\nhttp:\n  url: http://127.0.0.1{h}", 4, "holds no argument"),
        ("name: a\nparameters: {h: string}\nhttp:\n  url: http://127.0.0.1/\n  headers: {A: '{h}'}", 5, "header"),
        ("name: a\nhttp:\n  url: ${NOT_SET_ANYWHERE}/x", 3, "NOT_SET_ANYWHERE is not set"),
        ("name: a\nsql:\n  database: sqlite:///x\n  query: SELECT :id", 4, "not an argument"),
        ("name: a\nparameters: {id: string}\nsql:\n  database: sqlite:///x\n  query: SELECT '{id}'", 5, "Write :id"),
        ("name: a\nsql:\n  database: shop.db\n  query: SELECT 1", 3, "must be a URL"),
    ],
)
async def test_a_broken_file_stops_the_start_and_names_its_line(rig, tmp_path, text, line, says):
    (tmp_path / "tools.yaml").write_text(text)
    with pytest.raises(DefinitionError, match=rf"tools\.yaml, line {line}: .*{says}"):
        await rig.serve_tools(PythonTool(refund), files=[str(tmp_path / "tools.yaml")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_a_file_saved_on_windows_reads_like_any_other(rig, tmp_path, encoding):
    (tmp_path / "t.YAML").write_bytes(f"{PING}owner: Zoë\n".replace("\n", "\r\n").encode(encoding))
    (tmp_path / ".t.yaml").write_text("an editor's leftovers")
    assert owners(await rig.serve_tools(files=[f"{tmp_path}/*"])) == {"ping": "Zoë"}
