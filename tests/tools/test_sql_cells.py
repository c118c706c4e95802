"""Values that database drivers give as objects of their own."""

from datetime import date
from ipaddress import IPv4Interface

import pytest
from sqlalchemy.dialects.postgresql import MultiRange, Range

from jitney_core import values
from jitney_tools.sources.databases import _cell


@pytest.mark.parametrize(
    ("cell", "sent"),
    [
        (IPv4Interface("192.0.2.7/24"), "192.0.2.7/24"),
        (Range(date(2025, 1, 1), None), {"lower": "2025-01-01", "upper": None, "bounds": "[)"}),
        (
            MultiRange([Range(1, 2, bounds="(]"), Range(empty=True)]),
            [{"lower": 1, "upper": 2, "bounds": "(]"}, "empty"],
        ),
        ([1.5, float("nan"), float("-inf")], [1.5, "NaN", "-Infinity"]),
    ],
)
def test_a_cell_keeps_its_whole_value(cell, sent):
    assert values.to_json(_cell(cell)) == sent
