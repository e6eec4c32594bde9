"""Stop, restart, retune or refine an optimizer from a forecast of the gain still to come."""

import os as _os

# onnxruntime reads this as it loads, which the user's own code may make it do before we do.
_os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from runwatch import _imports  # noqa: F401
from runwatch.common.errors import ModelError, RunFileError, RunwatchError, UnsupportedError
from runwatch.core.plan import Policy
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState
from runwatch.display.report import Report
from runwatch.hosts.monitor import Monitor
from runwatch.hosts.objective import objective
from runwatch.hosts.watch import callback, report, watch
from runwatch.model.forecast import Forecast
from runwatch.policies import Limit, Observe, Refine, Restart, Retune, Stop

__all__ = [
    "Action",
    "Forecast",
    "Limit",
    "ModelError",
    "Monitor",
    "Observe",
    "Policy",
    "Reason",
    "Refine",
    "Report",
    "Restart",
    "Retune",
    "RunFileError",
    "RunState",
    "RunwatchError",
    "Signal",
    "Stop",
    "UnsupportedError",
    "callback",
    "objective",
    "report",
    "watch",
]
