"""Metrics in Prometheus's text format. It needs the `telemetry` extra."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from jitney_core.process.metrics import Histogram, Metric


def as_text(metrics: Sequence[Metric | Histogram]) -> bytes:
    return generate_latest(_Families(metrics)) + generate_latest(PROCESS_COLLECTOR)


class _Families:
    def __init__(self, metrics: Sequence[Metric | Histogram]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Any]:
        for metric in self._metrics:
            if isinstance(metric, Histogram):
                histogram = HistogramMetricFamily(metric.name, metric.about, labels=metric.labels)
                bounds = [*map(str, map(float, metric.bounds)), "+Inf"]
                for labels, (*counts, total) in metric.series.items():
                    histogram.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
                yield histogram
            else:
                kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
                family = kind(metric.name, metric.about, labels=metric.labels)
                for labels, value in metric.series.items():
                    family.add_metric(labels, value)
                yield family
