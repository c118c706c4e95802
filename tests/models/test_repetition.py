import pytest

from jitney_workers.agent_loop.repetition import Repetition
from tests.support.data import read_jsonl, shared_data


def findings_for(calls):
    guard = Repetition()
    return [guard.see(*call) for call in calls]


@pytest.mark.parametrize("runs", ["tau_airline_runs.jsonl.gz", "react_hotpotqa_runs.jsonl"])
def test_every_recorded_loop_is_stopped_and_no_successful_run(runs):
    runs = read_jsonl(shared_data(f"trajectories/{runs}"))
    stopped = set()
    for run in runs:
        calls = [
            (call["tool"] or "", call["arguments"] or call.get("raw_action"), call["result"]) for call in run["calls"]
        ]
        if any(finding and finding.is_loop for finding in findings_for(calls)):
            stopped.add(run["id"])
    loops = {run["id"] for run in runs if run["label"] == "loop"}
    print(f"Stopped {len(stopped)} of {len(runs)} runs, of which {len(loops)} are labelled as loops.")
    assert loops and loops <= stopped
    assert not stopped & {run["id"] for run in runs if run["success"]}


def test_rewording_a_call_for_the_same_result_is_a_loop():
    queries = ["cheap hotels Oslo", "Cheap hotels, Oslo", "cheap hotels in Oslo", "Oslo cheap hotels"]
    findings = findings_for([("search", {"query": query}, f"Nothing for {query}.") for query in queries])
    assert [finding and (finding.pattern, finding.is_loop) for finding in findings] == [
        None,
        None,
        ("near repeat", False),
        ("near repeat", True),
    ]


@pytest.mark.parametrize(
    "calls",
    [
        [("close", {"note": f"please close the old support ticket {number} now"}, "ok") for number in range(9)],
        [("mail", {"to": name, "body": "The shop is shut on Monday for the holiday."}, "sent") for name in "abcdef"],
        [("poll", {}, f"{percent}% done") for percent in range(9)],
    ],
)
def test_work_that_only_looks_alike_is_no_loop(calls):
    assert not any(findings_for(calls))
