"""Keywords in OpenSearch or Elasticsearch, in one index that every replica of a store shares.

The index is named after the store, so a crew on other state cannot touch it, even with the same server and namespace.

Any replica may send any change. A document's version is its position in the feed, so a late sender cannot undo a newer
change. One more document marks how far the index has got, which spares a restart from sending everything again. Terms
are made here and sent ready, so they are the same as tantivy's, and a query is never parsed.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import httpx2
import msgspec
import structlog

from jitney_core.errors import shorten
from jitney_core.text.words import terms
from jitney_core.values import Json
from jitney_memory.long_term.records import Head, Record, digest
from jitney_memory.search.keywords import KeywordsUnavailable
from jitney_memory.search.labels import Conditions, labels_of

log = structlog.get_logger()

_CHECKPOINT_ID = "mark"
_LAYOUT = 2
"""Raised whenever documents gain labels or terms, so that an index without them is built again."""
_BULK = 1_000
_BACKOFF_SECONDS = 5
"""How long a server that did not answer is left alone, so that every recall does not wait for it."""
_DEFINITION = {
    "mappings": {
        "dynamic": False,
        "properties": {
            "row": {"type": "long"},
            "labels": {"type": "keyword"},
            "terms": {"type": "text", "analyzer": "whitespace", "index_options": "freqs"},
        },
    },
}


class OpenSearchKeywords:
    def __init__(self, url: str, namespace: str, folder: str) -> None:
        """`folder` is a SQLite store's. It tells the store from a copy, which has the same origin."""
        self._client = httpx2.Client(base_url=url, timeout=httpx2.Timeout(10, connect=2))
        # An index's name has no capitals, and two namespaces may differ in nothing else.
        self._prefix = "memory-" + "".join(f".{c.lower()}" if c.isupper() else c for c in namespace)
        self._folder = folder
        self._index = ""
        """Known from the first commit, which brings the store's origin."""
        self._latest: dict[str, tuple[int, Record | None]] = {}
        self._unsent: set[str] = set()
        self._checked = False
        self._retry_at = 0.0

    def add(self, record: Record, labels: Iterable[str]) -> None:
        self._latest[record.id] = (record.position, record)
        self._unsent.add(record.id)

    def remove(self, record: Record) -> None:
        """An `add` or a `gone` follows, and replaces the document."""

    def gone(self, id: str, position: int) -> None:
        self._latest[id] = (position, None)
        self._unsent.add(id)

    def commit(self, head: Head) -> None:
        if not head.origin or (self._checked and not self._unsent):
            return
        self._index = f"{self._prefix}-{digest(head.origin, self._folder)[:16]}"
        marked = self._checkpoint()
        self._unsent = {id for id in self._unsent if self._latest[id][0] > marked}
        while ids := list(islice(self._unsent, _BULK)):
            self._bulk([line for id in ids for line in self._lines(id)])
            self._unsent.difference_update(ids)
        mark = {"layout": _LAYOUT, "position": head.position}
        self._bulk([_action("index", _CHECKPOINT_ID, head.position), mark])
        self._call("POST", "/_refresh")
        self._checked = True

    def counts(self, terms: Sequence[str], conditions: Conditions) -> list[int]:
        if not terms:
            return []
        each = {"filters": {"filters": [{"term": {"terms": term}} for term in terms]}}
        query = {"bool": {"filter": [{"terms": {"terms": list(terms)}}, *_filters(conditions)]}}
        reply = self._search({"size": 0, "query": query, "aggs": {"each": each}})
        return [bucket["doc_count"] for bucket in reply["aggregations"]["each"]["buckets"]]

    def search(self, rarities: Mapping[str, float], conditions: Conditions, limit: int) -> list[int]:
        should = [{"term": {"terms": {"value": term, "boost": weight}}} for term, weight in rarities.items()]
        query = {"bool": {"should": should, "minimum_should_match": 1, "filter": _filters(conditions)}}
        reply = self._search({"size": limit, "query": query, "_source": False, "sort": ["_score", {"row": "desc"}]})
        return [hit["sort"][1] for hit in reply["hits"]["hits"]]

    def clear(self) -> None:
        self._latest.clear()
        self._unsent.clear()
        self._checked = False
        if self._index:
            self._call("DELETE", "", tolerate=404)

    def close(self) -> None:
        self._client.close()

    def _checkpoint(self) -> int:
        self._checked = False
        mark = self._call("GET", f"/_doc/{_CHECKPOINT_ID}", tolerate=404).get("_source")
        if mark and mark["layout"] == _LAYOUT:
            return int(mark["position"])
        if mark:
            self._call("DELETE", "", tolerate=404)
        error = self._call("PUT", "", _DEFINITION, tolerate=400).get("error")
        if error and error["type"] != "resource_already_exists_exception":
            raise self._unavailable(f"refused to make the index: {error['reason']}")
        log.info("building the keyword index", index=self._index)
        self._unsent.update(self._latest)
        return 0

    def _lines(self, id: str) -> list[Json]:
        position, record = self._latest[id]
        if record is None:
            return [_action("delete", id, position)]
        document = {"row": record.row, "labels": list(labels_of(record)), "terms": " ".join(terms(record.text))}
        return [_action("index", id, position), document]

    def _bulk(self, lines: list[Json]) -> None:
        reply = self._call("POST", "/_bulk", msgspec.json.Encoder().encode_lines(lines))
        for item in reply["items"] if reply["errors"] else []:
            [outcome] = item.values()
            if "error" in outcome and outcome["status"] != 409:  # A conflict: another replica sent something newer.
                raise self._unavailable(f"refused a change: {outcome['error'].get('reason')}")

    def _search(self, body: Json) -> Json:
        reply = self._call("POST", "/_search", body)
        if reply["timed_out"] or reply["_shards"]["failed"]:
            raise self._unavailable("searched only part of the index")
        return reply

    def _call(self, method: str, path: str, body: Json = None, tolerate: int | None = None) -> Json:
        if not self._index:  # Without a name, the request would be about every index on the server.
            raise self._unavailable("has no index for this store yet")
        if time.monotonic() < self._retry_at:
            raise self._unavailable("did not answer a moment ago")
        lines = isinstance(body, bytes)
        try:
            response = self._client.request(
                method,
                self._index + path,
                content=body if lines or body is None else msgspec.json.encode(body),
                headers={"Content-Type": "application/x-ndjson" if lines else "application/json"},
            )
            if response.is_success or response.status_code == tolerate:
                return msgspec.json.decode(response.content)
        except (httpx2.HTTPError, msgspec.DecodeError) as error:
            self._retry_at = time.monotonic() + _BACKOFF_SECONDS
            raise self._unavailable(f"did not answer ({type(error).__name__})") from None
        raise self._unavailable(f"answered {response.status_code}: {shorten(response.text, 200)}")

    def _unavailable(self, cause: str) -> KeywordsUnavailable:
        self._checked = False  # It may come back without its index.
        server = self._client.base_url.netloc.decode()
        return KeywordsUnavailable(f"The keyword server at {server} {cause}. Check memory.keyword_url.")


def _action(verb: str, id: str, version: int) -> Json:
    return {verb: {"_id": id, "version": version, "version_type": "external"}}


def _filters(conditions: Conditions) -> list[Json]:
    return [{"terms": {"labels": labels}} for labels in conditions]
