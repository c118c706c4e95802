from datetime import UTC, datetime

import pytest

from jitney import App, DefinitionError, Plan, Schedule
from jitney_core.plans.playbook_files import read_playbooks


def times(cron, start, count):
    at, found = datetime.fromisoformat(f"{start}Z").timestamp(), []
    for _ in range(count):
        at = Schedule(cron).time_after(at, "Europe/Berlin")
        found.append(f"{datetime.fromtimestamp(at, UTC):%d %H:%M}")
    return found


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-27T00:00", ["27 01:30", "28 01:00", "29 00:30"]),  # There is no 02:30 on the 28th.
        ("30 2 * * *", "2027-10-30T00:00", ["30 00:30", "31 00:30", "01 01:30"]),  # There are two on the 31st.
        ("30 2 * * *", "2027-10-31T01:10", ["01 01:30"]),
        ("0 * * * *", "2027-10-30T23:30", ["31 00:00", "31 01:00", "31 02:00"]),
        ("0 * * * *", "2027-03-27T23:30", ["28 00:00", "28 01:00", "28 02:00"]),
    ],
)
@pytest.mark.parametrize("seconds", ["", "15 "])
def test_each_time_comes_once_across_both_changes_of_daylight_saving(seconds, cron, start, expected):
    assert times(seconds + cron, start, len(expected)) == expected


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        (Schedule("0 25 * * *"), "Bad hour"),
        (Schedule("0 0 31 2 *"), "not a usable cron expression"),
        (Schedule("0 9 * * *", zone="Berlin"), "no time zone"),
        (Schedule("0 9 * * *", overlap="never"), "Give one of skip"),
        (Schedule("0 9 * * *"), "no value for the parameter 'days'"),
        (Schedule("0 9 * * *", parameters={"day": 1}), "no parameter 'day'"),
        (Schedule("0 9 * * *", parameters={"days": [1]}), "parameter 'days'"),
        (9, "must look like"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_declared(schedule, cause):
    def report(plan: Plan, days: int):
        plan.step("write", skills="work")

    with pytest.raises(DefinitionError, match=f"Playbook 'report': Its schedule: .*{cause}"):
        App("shop").playbook(report, schedule=schedule)


def test_a_file_declares_a_schedule_and_a_typo_in_it_is_located(tmp_path):
    file = tmp_path / "report.yaml"
    text = "name: report\nsteps: [{id: a, skills: work}]\nschedule:\n  cron: 0 9 * * 1-5\n  overlap: queue\n"
    file.write_text(text)
    assert read_playbooks(file)[0].schedule == Schedule("0 9 * * 1-5", overlap="queue")
    file.write_text(text.replace("overlap", "overlab"))
    with pytest.raises(DefinitionError, match=r"line 5: .*overlap"):
        read_playbooks(file)
