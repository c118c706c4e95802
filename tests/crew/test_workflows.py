"""Real plans run with each step once, and none before its parents."""

import asyncio
import json
import re
from functools import reduce

import pytest

from benchmarks import crews
from benchmarks.sleeper import APP, check_order, read_log, record, workflow_plan
from tests.support.data import read_jsonl, shared_data

REFERENCE = re.compile(r"\$(var\d+[^$]*)\$")


@pytest.fixture
async def client(backend, tmp_path):
    async with crews.connected(APP, backend, tmp_path) as client:
        yield client


@pytest.mark.slow
async def test_nine_scientific_workflows_run_in_order(client, tmp_path):
    async def run(workflow):
        log = tmp_path / f"{workflow['name']}.log"
        plan = workflow_plan(workflow, scale=0.2 / workflow["critical_path_s"])
        task = await client.submit(plan=plan, parameters={"log": str(log)})
        await task.result(timeout=150)
        check_order(log, {step["id"]: step["parents"] for step in workflow["tasks"]})

    workflows = read_jsonl(shared_data("plans/workflows.jsonl"))
    assert len(workflows) == 9
    await asyncio.gather(*map(run, workflows))


@pytest.mark.slow
async def test_nestful_plans_run_in_order_and_pass_their_values_on(client, tmp_path):
    async def run(case):
        if case["id"] == "glaive-103":
            del case["result"]["books"]  # It names a step that the plan lacks, for which the plan would be refused.
        log, answers = tmp_path / f"{case['id']}.log", answers_for(case)
        # No step has `after`: every edge must come from a reference.
        steps = [
            {
                "id": step["id"],
                "tool": "stand_in",
                "input": {
                    "log": str(log),
                    "step": step["id"],
                    "arguments": rewrite(step["arguments"], as_template),
                    "answer": answers[step["id"]],
                },
            }
            for step in case["steps"]
        ]
        task = await client.submit(plan={"steps": steps, "result": rewrite(case["result"], as_template)})

        def as_value(text, paths):
            found = [reduce(dict.__getitem__, path, answers) for path in paths]
            return found[0] if text == "{}" else text.format(*(json.dumps(one, separators=",:") for one in found))

        assert await task.result(timeout=150) == rewrite(case["result"], as_value)
        check_order(log, {step["id"]: step["parents"] for step in case["steps"]})
        received = {step: arguments for moment, step, arguments in read_log(log) if moment == "start"}
        assert received == {step["id"]: rewrite(step["arguments"], as_value) for step in case["steps"]}

    cases = read_jsonl(shared_data("plans/nestful_plans.jsonl"))
    assert len(cases) == 141
    await asyncio.gather(*map(run, cases))


@pytest.mark.parametrize(
    ("entries", "message"),
    [("+a -a", "exactly once"), ("+a -a +b -b +b -b", "exactly once"), ("+a +b -a -b", "before their parents")],
)
@pytest.mark.slow
def test_the_order_check_sees_a_missed_repeated_or_early_step(tmp_path, entries, message):
    for sign, step in entries.split():
        record(tmp_path / "log", "start" if sign == "+" else "end", step)
    with pytest.raises(AssertionError, match=message):
        check_order(tmp_path / "log", {"a": [], "b": ["a"]})


def rewrite(value, replace):
    """Replace each text that holds references, such as "5 * $var1.rates[0]$", with `replace(format, paths)`."""
    if isinstance(value, dict):
        return {key: rewrite(child, replace) for key, child in value.items()}
    if isinstance(value, list):
        return [rewrite(child, replace) for child in value]
    if isinstance(value, str) and (references := REFERENCE.findall(value)):
        return replace(REFERENCE.sub("{}", value), [re.findall(r"[^.\[\]]+", path) for path in references])
    return value


def as_template(text, paths):
    references = [{"$step": path} for path in paths]
    return references[0] if text == "{}" else {"$format": [text, *references]}


def answers_for(case):
    """For each step, a value with every part that the plan reads, each unlike any other."""
    answers = {step["id"]: {"_from": f"{case['id']} {step['id']}"} for step in case["steps"]}

    def add(_, paths):
        for step, *keys in paths:
            reduce(lambda node, key: node.setdefault(key, {"_from": f"{node['_from']}.{key}"}), keys, answers[step])

    rewrite([case["steps"], case["result"]], add)
    return answers
