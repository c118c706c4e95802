"""The example on each framework's page, with only its provider's address changed."""

import pytest

from jitney.testing import Reply
from tests.docs.pages import blocks


@pytest.mark.parametrize("page", ["docs/pydantic-ai.md", "docs/openai-agents.md", "docs/langgraph.md"])
def test_the_example_refunds_after_an_approval(page, model, jitney_crew, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    order = {"order_id": "A-1"}
    model.play([Reply(calls=[("find_order", order)]), Reply(calls=[("refund", order | {"amount": 250})]), "Done."])
    exec(compile(*blocks(page, "python"), page, "exec"), names := {"__name__": "example"})
    crew = jitney_crew(names["app"])
    task = crew.client.submit("Refund A-1.", skills="desk")
    crew.review(task).approve()
    assert (crew.result(task), len(model.requests)) == ("Done.", 3)
    assert "Refunded 250." in model.requests[2].text
