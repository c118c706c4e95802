"""Recall of `find` on public data, through the service's own operations. The tests and the benchmark share it."""

from collections import Counter

from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, FIND, Find, ToolCall
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.tool import SchemaTool
from tests.support.data import read_jsonl, shared_data

ACME = Caller(tenant="acme")


class Described(SchemaTool):
    """Only a contract. Its calls succeed."""

    def __init__(self, name, description, parameters=None, **_):
        self.contract = Contract(name=name, description=description, input=parameters or {}, effect="read")

    async def run(self, arguments, context):
        return None


def bfcl():
    tools = [Described(**tool) for tool in read_jsonl(shared_data("tools/bfcl_tools.jsonl.gz")) if tool["primary"]]
    return tools, [(it["query"], it["tool"]) for it in read_jsonl(shared_data("tools/bfcl_queries.jsonl"))]


def metatool():
    tools = [Described(**tool) for tool in read_jsonl(shared_data("tools/metatool_tools.jsonl"))]
    return tools, [(it["query"], it["tools"][0]) for it in read_jsonl(shared_data("tools/metatool_queries.jsonl"))]


async def found(service, query, caller=ACME, **options):
    return [spec.name for spec in await service.handlers[FIND](caller, Find(query, **options))]


async def recall(service, requests):
    return sum([tool in await found(service, query) for query, tool in requests]) / len(requests)


async def serve(service, requests):
    for query, tool in requests:
        await service.handlers[CALL](ACME, ToolCall("c", tool, {}, request=query))
        await service.search.learn()  # Which the service would do within a second.


def first_of_each(requests, count):
    """Each tool's first requests in the file, and the rest."""
    seen, first, rest = Counter(), [], []
    for request in requests:
        seen[request[1]] += 1
        (first if seen[request[1]] <= count else rest).append(request)
    return first, rest
