"""The optional steps around a recall: searching other wordings of the query, and reranking what was found."""

from __future__ import annotations

import asyncio
import math
import time
from typing import TYPE_CHECKING

import structlog
from msgspec.structs import replace

from jitney_core.errors import shorten
from jitney_core.services.memory import Hit, Recall, Recalled
from jitney_core.text.embedding import RETRY_SECONDS
from jitney_memory import prompts
from jitney_memory.long_term.records import Reach
from jitney_memory.prompts import Complete
from jitney_memory.retrieval.replica import Replica

if TYPE_CHECKING:
    from jitney_core.text.embedding.onnx import CrossEncoder

log = structlog.get_logger()

_RERANKED = 20
_RERANK_WEIGHT = 2
"""A reranker's relevance is added to the score, so it decides unless it finds two hits much alike."""


class Refiner:
    def __init__(
        self, replica: Replica, *, rewriter: Complete | None, reranker: Complete | None, cross_encoder: str | None
    ) -> None:
        self._replica = replica
        self._rewriter = rewriter
        self._reranker = reranker
        self._cross_encoder_name = cross_encoder
        self._cross_encoder: CrossEncoder | None = None
        self._retry_at = -math.inf
        self._encoding = asyncio.Lock()

    async def recall(self, reach: Reach, request: Recall) -> Recalled:
        reranking = bool(self._reranker or self._cross_encoder_name)
        rewrites: list[str] | None = request.rewrites
        if self._rewriter and not rewrites:
            rewrites = await prompts.rewrite(self._rewriter, request.query)
        k = max(request.k, _RERANKED) if reranking else request.k
        found = [
            await self._replica.recall(reach, replace(request, query=query, k=k))
            for query in dict.fromkeys([request.query, *(rewrites or [])])
        ]
        best: dict[str, Hit] = {}
        for hit in _best_first([hit for recalled in found for hit in recalled.hits]):
            best.setdefault(hit.id, hit)
        hits = list(best.values())
        degraded = rewrites is None or any(recalled.degraded for recalled in found)
        if reranking and len(hits) > 1:
            relevance = await self._relevance(request.query, [hit.leading_with_passage() for hit in hits[:_RERANKED]])
            degraded |= relevance is None
            for place, share in enumerate(relevance or []):
                hit, gain = hits[place], _RERANK_WEIGHT * share
                hits[place] = replace(hit, score=hit.score + gain, why=hit.why | {"rerank": gain})
        return Recalled(_best_first(hits)[: request.k], degraded)

    async def _relevance(self, query: str, texts: list[str]) -> list[float] | None:
        if self._reranker:
            return await prompts.rerank(self._reranker, query, texts)
        async with self._encoding:
            if time.monotonic() < self._retry_at:
                return None
            try:
                return await asyncio.to_thread(self._cross_encode, query, texts)
            except Exception as error:  # The hub, the tokenizer and onnxruntime share no narrower class.
                log.warning("memory.cross_encoder cannot be used", reason=shorten(str(error), 300))
                self._retry_at = time.monotonic() + RETRY_SECONDS
                return None

    def _cross_encode(self, query: str, texts: list[str]) -> list[float]:
        from jitney_core.text.embedding.onnx import CrossEncoder

        self._cross_encoder = self._cross_encoder or CrossEncoder(self._cross_encoder_name or "")
        return self._cross_encoder.relevance(query, texts)


def _best_first(hits: list[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.score)
