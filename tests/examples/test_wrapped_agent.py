import runpy

from jitney.testing import Reply
from tests.support.data import ROOT


def start(jitney_crew, monkeypatch, *titles):
    script = [line for title in titles for line in (Reply(calls=[("file_ticket", {"title": title})]), "Filed.")]
    app = runpy.run_path(str(ROOT / "examples/wrapped_agent/triage.py"))["app"]
    crew = jitney_crew(app, model=script, crash_at="triage")
    monkeypatch.setenv("MODEL_URL", crew.model.url)
    plan = {"steps": [{"id": "triage", "skills": "triage"}]}
    return crew, crew.client.submit("The login page is down", plan=plan)


def test_a_crash_repeats_the_wrapped_agents_model_calls_but_not_its_write(jitney_crew, monkeypatch):
    crew, task = start(jitney_crew, monkeypatch, "Login down", "Login down")
    assert task.result(timeout=60) == "Filed."
    assert [request.last for request in crew.model.requests[1::2]] == ["T-1", "T-1"]
    assert crew.calls == [("open_ticket", {"title": "Login down"})]


def test_a_write_that_the_second_run_rewords_waits_for_a_person(jitney_crew, monkeypatch):
    crew, task = start(jitney_crew, monkeypatch, "Login down", "Cannot log in")
    assert crew.review(task).kind == "strayed"
    assert len(crew.calls) == 1
