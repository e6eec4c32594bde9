"""A report as plain JSON data."""

from collections import Counter
from dataclasses import fields
from typing import Any

from runwatch.common.json import plain
from runwatch.core.advice import Advice

_DERIVED = (
    "restarts",
    "still_improving",
    "would_stop",
    "saved",
    "lost",
    "premature",
    "tolerances",
)


def as_data(report: Advice) -> dict[str, Any]:
    public = [field.name for field in fields(report) if not field.metadata]
    data = {name: getattr(report, name) for name in (*public, *_DERIVED)}
    data["forecasts"] = [
        each.to_dict(report.tolerance or 0.0) | {"seconds": report.seconds_for(each.evaluations)}
        for each in report.forecasts
    ]
    methods = dict.fromkeys(each.method for each in report.refinements)
    data["refinements"] = {method: _refinements(report, method) for method in methods}
    return plain(data)


def _refinements(report: Advice, method: str) -> dict[str, Any]:
    own = [each for each in report.refinements if each.method == method]
    lowest = min(each.value for each in own)
    return {
        "count": len(own),
        "cost": sum(each.cost for each in own),
        "best_value": -lowest if report.maximize else lowest,
        "outcomes": Counter(each.outcome for each in own),
    }
