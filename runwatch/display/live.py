"""The live display of `progress=True`."""

import math
import sys
import time
import weakref
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from runwatch.common.checkpoint import saved
from runwatch.core.generation import Generation
from runwatch.core.prospects import Prospects
from runwatch.core.signal import Action, Ending, Reason
from runwatch.core.state import RunState
from runwatch.display.pace import evaluations_to_stop
from runwatch.display.tables import duration
from runwatch.display.text import printable

_REDRAW_SECONDS = 0.25
_LOG_SECONDS = 10
_FEWEST_CHECKPOINTS = 3


@saved
class LiveProgress:
    """Redraws in place in a terminal or a notebook, and writes a line now and then to a file."""

    def __init__(self, may_stop: bool) -> None:
        self.__setstate__({"may_stop": may_stop})

    def __getstate__(self) -> dict[str, bool]:
        return {"may_stop": self._may_stop}

    def __setstate__(self, state: dict[str, bool]) -> None:
        self._may_stop = state["may_stop"]
        self._console = Console(stderr=True, soft_wrap=False)
        self._screen: Any = None
        self._due = 0.0
        self._is_closed = False

    def generation(self, generation: Generation, run: RunState) -> None:
        if time.monotonic() >= self._due and not self._is_closed:
            self._draw([_progress(run), *_outlook(run, self._may_stop), *_last_signal(run)])

    def sync(self, run: RunState, ending: Ending) -> None:
        if ending.reason is not Reason.RUNNING and not self._is_closed:
            self._is_closed = True
            self._draw([_progress(run), f"{ending.reason}: {ending.message}"])
            if isinstance(self._screen, Live):
                self._screen.stop()

    def _draw(self, lines: list[str]) -> None:
        console, text = self._console, "\n".join(map(printable, lines))
        self._due = time.monotonic() + _REDRAW_SECONDS
        if console.is_jupyter:  # rich's own live display would need ipywidgets there.
            from IPython.display import DisplayHandle

            show = self._screen.update if self._screen else (handle := DisplayHandle()).display
            self._screen = self._screen or handle
            show({"text/plain": text}, raw=True)
        elif console.is_terminal and not console.is_dumb_terminal:
            if self._screen is None:
                shared = sys.stdout.isatty()
                self._screen = Live(console=console, auto_refresh=False, redirect_stdout=shared)
                self._screen.start()
                weakref.finalize(self, self._screen.stop)
            self._screen.update(Text(text), refresh=True)
        else:
            console.out(text.replace("\n", " | "), highlight=False)
            self._due += _LOG_SECONDS


def _progress(run: RunState) -> str:
    budget = f" of {run.budget:,} ({run.evaluations / run.budget:.0%})" if run.budget else ""
    best = "none yet" if run.best_value is None else f"{run.best_value:.8g}"
    return f"runwatch  {run.evaluations:,}{budget} evaluations, best {best}"


def _outlook(run: RunState, may_stop: bool) -> list[str]:
    search = run.search
    if len(run.searches) == 1 and len(search.trace) < _FEWEST_CHECKPOINTS:
        return ["likely further gain: too early to say"]

    def time_for(evaluations: float) -> str:
        return duration(evaluations * run.seconds / max(run.evaluations, 1))

    times, gain = [], Prospects.of(run).forecast(search.horizon(run.remaining))
    # A steered run ends once its attempts agree, which no search's pace foretells.
    if may_stop and not (run.restarts_itself or run.actions & {Action.RESTART, Action.REFINE}):
        ahead = evaluations_to_stop(search.trace.rows, search.trace.evaluations, run.tolerance())
        in_sight = ahead < (math.inf if run.remaining is None else run.remaining)
        times.append(f"likely stop in {time_for(ahead)}" if in_sight else "no stop in sight")
    if run.remaining is not None:
        times.append(f"budget ends in {time_for(run.remaining)}")
    return [f"likely further gain: {gain}", ", ".join(times)][: 1 + bool(times)]


def _last_signal(run: RunState) -> list[str]:
    if not run.signals:
        return []
    signal = run.signals[-1]
    # The display is drawn before this generation's advice has been followed.
    is_pending = signal.action is not Action.STOP and signal.generation == run.generations
    return [f"last signal: {replace(signal, taken=True) if is_pending else signal}"]
