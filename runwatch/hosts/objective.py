"""`objective`: watch the function, where runwatch does not know the optimizer."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.dummy import DummyProcess
from types import TracebackType
from typing import Any, Self, Unpack

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.errors import RunwatchError, UnsupportedError
from runwatch.common.types import Array
from runwatch.core.engine import logger
from runwatch.display.report import Report
from runwatch.hosts.adapter import Adapter
from runwatch.hosts.calls import Batch, CallReader
from runwatch.hosts.hooks import WatchedFunction
from runwatch.hosts.hosted import OutOfEvaluations
from runwatch.hosts.options import OptionArguments, Options
from runwatch.hosts.watcher import Watcher
from runwatch.policies import PolicyOption
from runwatch.steering.driver import Population

_IN_A_WORKER = (
    "runwatch.objective cannot count calls in another process, so it has not made this one. Use "
    "threads, or wrap a function that takes a whole batch and hands it to the processes itself."
)
_OUTSIDE = "A runwatch.objective can be called only inside its `with` block."


def objective(
    function: Callable,
    policy: PolicyOption = "stop",
    *,
    batch: Batch = None,
    point: Callable[..., Any] | None = None,
    value: Callable[[Any], Any] | None = None,
    **options: Unpack[OptionArguments],
) -> Objective:
    """Watch any optimizer through the function that it calls. It takes the options of `watch`.

        with runwatch.objective(f, budget=5000) as g:
            anything.minimize(g, ...)  # A stop leaves the block quietly.
        print(runwatch.report(g))

    `g` returns what `f` returns, so `maximize` only says which way the optimizer goes.

    Args:
        batch: "rows" or "columns" if a call holds many points, False if it never does. By default
            the first call shows it, and a square batch is read by rows.
        point: Takes the arguments of a call, and returns its point or batch.
        value: Takes what `f` returned, and returns the objective value, or one for each point.
    """
    if not callable(function):
        raise TypeError(f"objective() takes the function to optimize, got {function!r}.")
    reader = CallReader(batch, point, value)
    adapter = Adapter("your optimizer", callable, partial(Objective, reader=reader), resumes=True)
    return adapter.attach(function, Watcher(adapter, Options.given(policy, options)))


class Stopped(SystemExit):
    """Passes an optimizer's `except Exception`, and ends a thread without a traceback."""


class StoppedInPool(Exception):
    """`multiprocessing.pool.ThreadPool` would wait for ever for a task that raised `Stopped`."""


@saved
class Objective(WatchedFunction):
    """The function, watched. Each `with` block is one run."""

    runwatch: Any

    def __init__(self, function: Callable, watcher: Watcher, reader: CallReader) -> None:
        super().__init__(function, watcher)
        self._watcher, self._reader = watcher, reader
        self._calls: Calls | None = None
        self._process = os.getpid()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        calls, is_elsewhere = self._calls, self._process != os.getpid()
        if calls is None or is_elsewhere:
            message = _IN_A_WORKER if is_elsewhere else _OUTSIDE
            logger.warning("%s", message)  # The optimizer may swallow the exception.
            raise UnsupportedError(message)
        argument = self._reader.argument(args, kwargs)
        cost, result = calls.admit(argument), None
        try:
            result = calls.function(*args, **kwargs)
        finally:
            calls.count(argument, result, cost)
        return result

    def __enter__(self) -> Self:
        if self._calls is not None:
            raise RunwatchError("This objective is already in a `with` block.")
        self.runwatch = self._calls = Calls(self._watcher, self._reader, self.__wrapped__)
        self._process = os.getpid()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        calls, self._calls = self._calls, None
        assert calls is not None
        is_stop = calls.has_caused(error)
        if is_stop and not isinstance(error, Stopped | StoppedInPool):
            logger.warning("The stop led to %r, which ended the `with` block.", error)
        calls.close(None if is_stop else error)
        return is_stop

    def __deepcopy__(self, memo: dict) -> Self:
        # Optimizers copy their problems, and the calls of a copy must count too.
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_calls": None, "runwatch": self._watcher}


class Calls:
    """The driver of one run. Calls come from any thread, and only the books are kept in turn."""

    def __init__(self, watcher: Watcher, reader: CallReader, function: Callable) -> None:
        self._run = watcher.start(maximize=watcher.options.maximize, driver=self)
        self.function = self._run.resuming(function)
        self._reader, self._lock = reader, threading.RLock()
        self._under_way = 0
        self._latest: Array = np.empty(0)
        self._refusal: Exception | None = None
        self._has_raised = False

    @property
    def done(self) -> bool:
        return self._run.done

    def report(self) -> Report:
        with self._lock:
            return self._run.report()

    def read(self) -> Population:
        return Population(self._latest)  # Consecutive points are no population.

    def admit(self, argument: Any) -> int:
        """Set aside the evaluations for a call, or leave the optimizer."""
        run = self._run
        with self._lock:
            cost = self._reader.most_points(argument)
            if not run.done and cost > run.ledger.room and not run.ledger.evaluations:
                self._refusal = ValueError(
                    f"A budget of {run.ledger.budget:,} evaluations does not cover the first call, "
                    f"which may hold {cost:,} points. If it holds fewer, say how with batch=."
                )
            if not (run.done or self._refusal):
                with suppress(OutOfEvaluations):
                    run.reserve(self._under_way + cost)
                    self._under_way += cost
                    return cost
        self._has_raised = True
        is_in_pool = isinstance(threading.current_thread(), DummyProcess)
        raise (StoppedInPool if is_in_pool else Stopped)("runwatch has ended this run.")

    def count(self, argument: Any, result: Any, cost: int) -> None:
        """A call that raised has the result None, and costs all that was set aside for it."""
        run = self._run
        with self._lock:
            self._under_way -= cost
            points, values = None, np.full(cost, np.nan)
            try:
                if result is not None:
                    points, values = self._reader.read(argument, result)
            except Exception as error:
                if run.ledger.best_value is None:
                    self._refusal = error
                else:
                    run.note_fault("Reading a value", error)
            if len(values):
                self._latest = values
                if len(values) == 1:
                    run.count(values.item(), points if points is None else points[0])
                else:
                    run.count_all(values, points)
                run.step()

    def has_caused(self, error: BaseException | None) -> bool:
        """Whether this is the stop, which an optimizer may have wrapped in an error of its own."""
        if isinstance(error, Stopped | StoppedInPool):
            return self._has_raised
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.has_caused, error.exceptions))
        behind = error and (error.__cause__ or error.__context__)
        return isinstance(error, Exception) and self.has_caused(behind)

    def close(self, error: BaseException | None) -> None:
        """A refusal is raised here, where the optimizer cannot swallow it."""
        with self._lock:
            self._run.__exit__(None, self._refusal or error, None)
        if self._refusal:
            raise self._refusal from None
