import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitney_core.errors import DefinitionError
from jitney_core.tasks.requests import Request
from jitney_supervisor.shell.routes_file import RoutesFile, parse_routes

CLEAN = "- name: a\n  percent: 10\n  mode: one_shot\n  app: desk\n  version: '2'\n"


def rule(text):
    [found] = parse_routes(text, "routes.yaml").rules
    return found


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        b"# canaries\nroutes:\n  - {name: a, percent: 10%, mode: One-Shot, app: desk, version: 2}\n",
        b'[{"name": "a", "percent": 10.0, "mode": "one_shot", "app": "desk", "version": "2"}]',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data, tmp_path):
    (tmp_path / "routes").write_bytes(data)
    assert RoutesFile(str(tmp_path / "routes")).routes.rules == [rule(CLEAN)]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("percent: 101", "line 2: .*0 to 100"),
        ("percent:", "line 2: .*0 to 100"),
        ("when:", "line 2: .*CEL text"),
        ("when: label.tier == 'a'", "line 2: .*reads 'label'"),
        ("precent: 5", "line 2: .*Nearest: percent"),
        ("version: '2'", "line 1: .*both 'app' and 'version'"),
        ("version: 1.10", "line 2: .*quotes"),
        ("shadow: maybe", "line 2: .*true or false"),
        ("pool: x\n- name: a", "line 3: .*two routes"),
    ],
)
def test_a_fault_is_named_with_its_line(line, fault):
    with pytest.raises(DefinitionError, match=f"routes.yaml, {fault}"):
        parse_routes(f"- name: a\n  {line}\n", "routes.yaml")


def test_a_broken_empty_or_missing_file_leaves_the_last_good_routes(tmp_path):
    path = tmp_path / "routes.yaml"
    path.write_text(CLEAN)
    file = RoutesFile(str(path))
    for now, harm in enumerate([lambda: path.write_text("- name: [a"), lambda: path.write_text(""), path.unlink]):
        harm()
        assert not file.reload(10 * now)
        assert file.routes.rules == [rule(CLEAN)]
    path.write_text("[]")
    assert file.reload(100) and not file.routes.rules


def test_a_split_takes_its_share_and_keeps_a_user_on_one_side():
    by_task, by_user = rule("name: a"), rule("{name: a, by: user}")
    inside = sum(by_task.position(f"t{number}", Request()) < 10 for number in range(10_000))
    assert 900 < inside < 1_100
    assert len({by_user.position(f"t{number}", Request(user="ana")) for number in range(50)}) == 1
    assert by_task.position("t0", Request()) != rule("name: b").position("t0", Request())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"-:[]{},\n '%#", "name", "when", "percent", "routes", "by", "a", "5", "²", "  "])))
def test_any_text_is_routes_or_a_clear_error(parts):
    try:
        routes = parse_routes("".join(parts), "routes.yaml")
    except DefinitionError as error:
        assert str(error).startswith("routes.yaml")
    else:
        assert all(0 <= it.percent <= 100 for it in routes.rules)
