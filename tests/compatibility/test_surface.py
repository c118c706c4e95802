from tests.compatibility.surface import RELEASED, announced, shown, surface
from tests.support.data import ROOT


def test_a_released_name_is_gone_only_if_the_changelog_says_so():
    released = set(RELEASED.read_text().splitlines())
    assert "Client.submit(playbook=)" in released
    gone = released - surface()
    assert sorted(gone - announced(gone, (ROOT / "CHANGELOG.md").read_text())) == []


def test_only_names_that_a_page_shows_as_code_are_held():
    pages = ["Call `task.cancel(reason=)`, by hand.", "```sh\njitney run --file tasks.csv\n```\nAlso `by`."]
    held = {"Task.cancel", "Task.cancel(reason=)", "jitney run --file"}
    others = {"Task.cancel(by=)", "Task.hand", "jitney run --reason", "[memory] file"}
    assert shown(held | others, pages) == held


def test_a_removal_must_be_named_in_one_unreleased_entry():
    changelog = """
## Unreleased
- **`jitney run --file` is removed.** Give the path
  alone. `task.cancel(reason=)` is renamed too.
- `jitney submit --wait` is quicker.
## Earlier
- `task.pause` is removed.
"""
    named = {"jitney run --file", "Task.cancel(reason=)"}
    assert announced(named | {"jitney submit --wait", "jitney submit --file", "Task.pause"}, changelog) == named
