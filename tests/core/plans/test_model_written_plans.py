"""The feasibility check on 915 plans that language models wrote for TaskBench's requests.

The labels cover structure only, so the tools have no schemas here, which turns the type checks off. What each plan
holds is worked out below without the check's help, and compared with the labels before it is compared with the check.
"""

import json
import re
from itertools import pairwise

import pytest

from jitney_core.plans.feasibility import check
from jitney_core.plans.manifest import Catalogue, Manifest, ToolSpec
from jitney_core.plans.parsing import parse_plan
from tests.support.data import read_jsonl, shared_data


class Case:
    def __init__(self, record, tools):
        self.id, self.labels = record["id"], set(record["defects"])
        nodes = record["plan"]["task_nodes"]
        self.tools = {f"node-{index}": node["task"] for index, node in enumerate(nodes)}
        self.unknown_tools = set(self.tools.values()) - tools
        self.uses = {
            step: [f"node-{index}" for index in re.findall(r"<node-(\d+)>", json.dumps(node.get("arguments")))]
            for step, node in zip(self.tools, nodes, strict=True)
        }
        self.bad_references = [
            (step, used)
            for step, all_used in self.uses.items()
            for used in all_used
            if used == step or used not in self.tools
        ]
        # A link names tools. One that names no step's tool keeps its text, and so names no step either.
        by_tool = {tool: step for step, tool in reversed(self.tools.items())}
        self.links = [
            (by_tool.get(link["source"], link["source"]), by_tool.get(link["target"], link["target"]))
            for link in record["plan"]["task_links"]
            if isinstance(link.get("target"), str)
        ]
        self.dangling = {end for link in self.links for end in link if end not in self.tools}
        catalogue = Catalogue([Manifest("taskbench", "1", "tools", tools=[ToolSpec(name, "read") for name in tools])])
        self.faults = check(parse_plan(self.as_plan()), catalogue)

    def as_plan(self):
        steps = [
            {
                "id": step,
                "tool": tool,
                "input": {"arguments": [{"$step": used} for used in self.uses[step]]},
                "after": [source for source, target in self.links if target == step],
            }
            for step, tool in self.tools.items()
        ]
        # An edge belongs to the step that it leads to. Where that step is missing, the plan's result takes both ends.
        loose = [{"$step": [end]} for link in self.links if link[1] not in self.tools for end in link]
        return {"steps": steps, "result": loose or None}

    def edges_on_cycles(self, *, links_only=False):
        """Pairs of a step and one that it waits for, where the second leads back to the first."""
        edges = {(target, source) for source, target in self.links}
        if not links_only:
            edges |= {(step, used) for step, all_used in self.uses.items() for used in all_used}
        edges = {edge for edge in edges if set(edge) <= self.tools.keys()}
        reach = set(edges)
        for middle in self.tools:
            reach |= {(a, d) for a, b in reach if b == middle for c, d in reach if c == middle}
        return {(step, parent) for step, parent in edges if (parent, step) in reach}

    def edges_named(self):
        named = set()
        for fault in self.faults:
            if fault.code == "cycle":
                chain = re.findall(r"node-\d+", fault.message)
                named.update(pairwise(chain * 2 if "itself" in fault.message else chain))
        return named

    def names(self, code, name):
        return [
            fault.step
            for fault in self.faults
            if fault.code == code and repr(name) in fault.message.split(", which")[0]
        ]


@pytest.fixture(scope="module")
def cases():
    tools = read_jsonl(shared_data("plans/taskbench_tools.jsonl"))
    by_domain = {domain: {t["name"] for t in tools if t["domain"] == domain} for domain in {t["domain"] for t in tools}}
    records = read_jsonl(shared_data("plans/taskbench_llm_plans.jsonl.gz"))
    assert len(records) == 915
    return [Case(record, by_domain[record["domain"]]) for record in records]


def labelled(cases, label):
    return {case.id for case in cases if label in case.labels}


def test_every_unknown_tool_is_named(cases):
    assert {case.id for case in cases if case.unknown_tools} == labelled(cases, "unknown_tool")
    for case in cases:
        for tool in case.unknown_tools:
            assert case.names("unknown_tool", tool), (case.id, tool)


def test_every_bad_node_reference_is_named_with_its_step(cases):
    assert {case.id for case in cases if case.bad_references} == labelled(cases, "bad_node_reference")
    for case in cases:
        for step, used in case.bad_references:
            named = (step, step) in case.edges_named() if used == step else step in case.names("missing_step", used)
            assert named, (case.id, step, used)


def test_every_dangling_link_is_named(cases):
    assert {case.id for case in cases if case.dangling} == labelled(cases, "dangling_link")
    for case in cases:
        for end in case.dangling:
            assert case.names("missing_step", end), (case.id, end)


def test_every_cycle_is_named_edge_by_edge(cases):
    plain = [case for case in cases if "duplicate_node" not in case.labels]
    assert {case.id for case in plain if case.edges_on_cycles(links_only=True)} == labelled(plain, "cycle")
    for case in plain:
        assert case.edges_named() == case.edges_on_cycles(), case.id


def test_a_plan_without_labels_is_refused_only_for_a_real_cycle(cases):
    clean = [case for case in cases if not case.labels]
    refused = [case for case in clean if case.faults]
    assert refused == [case for case in clean if case.edges_on_cycles()]
    assert {fault.code for case in refused for fault in case.faults} == {"cycle"}
    assert (len(clean), len(refused)) == (504, 2)


def test_no_other_plan_is_refused_without_a_real_cycle(cases):
    for case in cases:
        real = case.unknown_tools or case.bad_references or case.dangling or case.edges_on_cycles()
        assert bool(case.faults) == bool(real), case.id
