"""Stop, restart or retune an optimizer from a forecast of the gain still to come."""

import os as _os
from pathlib import Path as _Path

# onnxruntime reads this as it loads, which the user's own code may make it do before we do.
_os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# In a checkout, adapters/ and trained/ lie beside this folder; an install has them inside it.
if not (_Path(__file__).parent / "adapters").is_dir():
    __path__.append(str(_Path(__file__).parent.parent))

from runwatch.common.errors import ModelError, RunFileError, RunwatchError, UnsupportedError
from runwatch.core.monitor import Monitor
from runwatch.core.report import Report
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState
from runwatch.hosts.watch import callback, report, watch
from runwatch.model.forecast import Forecast
from runwatch.policies import Limit, Observe, Policy, Restart, Retune, Stop

__all__ = [
    "Action",
    "Forecast",
    "Limit",
    "ModelError",
    "Monitor",
    "Observe",
    "Policy",
    "Reason",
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
    "report",
    "watch",
]
