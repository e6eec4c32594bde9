"""Stand between a host and its objective: answer what is recorded, and record the rest."""

import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NoReturn

from runwatch.common.errors import RunwatchError, UnsupportedError
from runwatch.core.engine import Engine, logger
from runwatch.runs._file import transaction
from runwatch.runs._recording import Recorder
from runwatch.runs.resume import randomness
from runwatch.runs.resume.calls import Call, Task, entry_of
from runwatch.runs.resume.check import Check
from runwatch.runs.resume.choice import POLICY, USES, already_running, choose
from runwatch.runs.resume.fingerprint import Fingerprint, differences, digest, renewed
from runwatch.runs.resume.jobs import Entry, Job

_SECONDS_BETWEEN_SAVES = 1.0
_SAVING = "Saving evaluations"


class Memory:
    """An evaluation is known by its arguments and by how often they came before.

    So a noisy point that is evaluated twice has two values, and the order of workers is free.
    """

    _job: Job

    def __init__(self, engine: Engine, path: Path, settings: Callable[[], dict]) -> None:
        self._engine, self._path, self._settings = engine, path, settings
        [self._recorder] = (each for each in engine.listeners if isinstance(each, Recorder))
        self._recorder.hold()  # Until the run has caught up, its old record is the better one.
        self._lock, self._process = threading.RLock(), os.getpid()
        self._parts: dict[str, str] = {}
        self._occurrences: Counter[str] = Counter()
        self._policy = digest([engine.plan.policies, engine.plan.terms, engine.ledger.maximize])
        self._calls = self._answered = 0
        self._number: int | None = None
        """Which of the job's runs this is."""
        self._is_live = self.is_open = False
        self._warnings: list[str] = []
        self.on_answer: Callable[[], object] | None = None

    @property
    def notes(self) -> list[str]:
        answered = f"{self._answered:,} of {self._calls:,} calls of the objective were answered"
        return self._warnings + [f"{answered} from {self._path.name}."] * bool(self._answered)

    def open(self, objective: dict[str, Any], setup: dict[str, Any]) -> None:
        """Before the first evaluation of the run, and of each later piece of it."""
        shared = randomness.shared()
        if setup.get("seed", 0) is None and not randomness.is_seeded(shared["numpy.random"]):
            raise UnsupportedError(
                f"resume=True needs a seed, or {self._engine.host} would never come to the same "
                "points again. Give it one, or call numpy.random.seed if it takes none."
            )
        found = Fingerprint(objective)
        parts = found.with_files(but=self._path)
        if not self._calls:
            self._setup, self._salt = Fingerprint(setup).parts | {POLICY: self._policy}, ""
        elif differences(self._parts, parts):
            self._salt = digest(parts)  # No check covers it, so it must come again exactly.
        self._objective, self._parts = objective, parts
        self._generators = found.generators | shared
        self.is_open, self._thread = True, threading.get_ident()

    def close(self, is_finished: bool) -> None:
        with self._lock:
            was_open, self.is_open = self._is_at_work, False
            if was_open and self._calls and self._job.is_taken:
                self._engine.shield(_SAVING, self._leave, is_finished)
            elif was_open and is_finished:
                self._recorder.release()

    def function(self, function: Callable) -> Callable:
        return StandIn(function, partial(self._call, function))

    def map(self, mapper: Callable) -> Callable:
        return StandIn(mapper, partial(self._map, mapper))

    @property
    def _is_at_work(self) -> bool:
        return self.is_open and self._process == os.getpid()

    def _call(self, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
        if not self._is_at_work:
            return function(*args, **kwargs)
        call = Call.of(function, args, kwargs)
        with self._lock:
            if (key := self._key(call)) in self._recorded:
                return self._answer(call, key)
        return self._evaluate(call, key)

    def _map(self, mapper: Callable, function: Callable, points: Iterable) -> Any:
        function = function.original if isinstance(function, StandIn) else function
        if not self._is_at_work:
            return mapper(function, points)
        results, missing, waiting = {}, {}, dict[str, list[str]]()
        for place, point in enumerate(points):
            call = Call.of(function, (point,), {})
            if (key := self._key(call)) in self._recorded:
                results[place] = self._answer(call, key)
            else:
                missing[place] = call, key
                waiting.setdefault(call.digests[0], []).append(key)
        if missing:
            self._go_live()
            task = Task(function, waiting, self._job.workers_spool, self._evaluate)
            values = mapper(task, [call.args[0] for call, _ in missing.values()])
            for (place, (call, key)), value in zip(missing.items(), list(values), strict=True):
                results[place] = value
                if key in waiting[call.digests[0]]:  # Its worker may have had no way to the disk.
                    self._keep(key, partial(entry_of, value))
        return [results[place] for place in sorted(results)]

    def _key(self, call: Call) -> str:
        point = self._salt + (call.digests[0] if len(call.digests) == 1 else digest(call.digests))
        key = f"{point}.{self._occurrences[point]}"
        if not self._calls:
            self._setup |= Fingerprint(self._settings()).parts
            self._begin(*choose(self._new_job(key)))
        elif not (self._job.is_taken or self._job.take()):
            raise already_running(self._job)
        self._occurrences[point] += 1
        self._calls += 1
        self._position = self._policy, self._calls, key
        if not self._is_live:
            self._number = USES[self._job.id].ends.get(self._position, self._number)
        return key

    def _new_job(self, first: str) -> Job:
        return Job(self._path, self._engine.host, first, self._setup, dict(self._parts))

    def _begin(self, job: Job, why_new: str | None = None) -> None:
        job.save()  # A killed process has left its spools.
        self._job, self._recorded, self._due = job, job.evaluations(), 0.0
        if not self._recorded:
            job.objective = dict(self._parts)
        self._check = Check(job.objective, self._parts, self._recorded, bool(USES[job.id].ends))
        if why_new:
            self._warn(f"This run is new, and takes nothing from {self._path.name}: {why_new}.")

    def _answer(self, call: Call, key: str) -> Any:
        if self._check.wants(key):
            if (fresh := self._checked(call, key)) is not None:
                self._go_live()
                self._keep(key, fresh.copy)
                return call.repeat(fresh, self._generators)
        elif self.on_answer:
            self.on_answer()
        self._answered += 1
        if not self._is_live:  # A time limit is for the work, and not for catching up.
            self._engine.ledger.read_clock()
            self._engine.ledger.paused_at = self._engine.ledger.seconds
        return call.repeat(json.loads(self._recorded.pop(key)), self._generators)

    def _checked(self, call: Call, key: str) -> Entry | None:
        """Make a recorded call again. Returns it if no job agrees, so that a new one has begun."""
        states = {name: randomness.state_of(each) for name, each in self._generators.items()}
        result, describe = call.copy().make(set(), self._generators)
        fresh, faults = describe(), dict[str, str]()
        while self._recorded and (fault := self._check.fault(call, key, result)):
            faults[self._job.id] = fault
            self._job.release()  # It stays as it is, so undoing the change carries it on.
            if self._answered:
                self._give_up(fault)
            self._begin(choose(self._new_job(self._job.first), but=faults)[0])
            self._number = None
        randomness.apply(self._generators, states)
        if not self._recorded:
            self._begin(self._job, why_new=next(iter(faults.values())))
            return fresh
        self._job.note_inputs(fresh.get("inputs", {}))
        changes, verdict = self._check.changes, self._check.verdict
        if changes and not self._answered:
            self._warn(f"Since {self._path.name} was written, {changes}, but {verdict}.")
        if changes and self._check.is_over:
            self._job.objective = renewed(self._job.objective, self._parts)
        return None

    def _give_up(self, why: str) -> NoReturn:
        """The host has had stale values. An empty job is there for the next attempt to find."""
        with transaction(self._path, write=True) as database:
            (job := self._new_job(self._job.first)).insert(database)
        self._begin(job)
        self._warn(
            f"The values in {self._path.name} no longer hold: {why}. Undo that to carry on, or "
            "run the script again to begin afresh."
        )
        raise RunwatchError(self._warnings[-1])

    def _evaluate(self, call: Call, key: str) -> Any:
        self._go_live()
        # In other threads, no draw can be put down to one call.
        generators = self._generators if threading.get_ident() == self._thread else {}
        result, describe = call.make(self._job.spool.known_inputs, generators)
        self._keep(key, describe)
        return result

    def _go_live(self) -> None:
        with self._lock:
            if not self._is_live:
                self._is_live = True
                if self._number is None:
                    self._number = max(USES[self._job.id].ends.values(), default=-1) + 1
                self._recorder.release(self._job.run(self._number))

    def _keep(self, key: str, entry: Callable[[], Entry]) -> None:
        with self._lock:
            if self._job.is_taken:
                self._engine.shield(_SAVING, self._write, key, entry)

    def _write(self, key: str, entry: Callable[[], Entry]) -> None:
        self._job.spool.write(entry() | {"key": key})
        if time.monotonic() >= self._due:
            self._due, self._job.finished = time.monotonic() + _SECONDS_BETWEEN_SAVES, False
            self._job.save()

    def _leave(self, is_finished: bool) -> None:
        job, use = self._job, USES[self._job.id]
        try:
            parts = Fingerprint(self._objective).with_files(but=self._path)
            use.own_state.update(differences(self._parts, parts))
            self._parts = parts
            if is_finished:
                self._go_live()
                assert self._number is not None
                job.finished = True
                use.ends[self._position] = self._number
        finally:
            job.release()

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        logger.warning("%s", message)


class StandIn:
    """A copy or a pickle holds the original, so the host's checkpoints are as they were."""

    def __init__(self, original: Callable, call: Callable) -> None:
        self.original, self._call = original, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.original, name)

    def __reduce__(self) -> tuple:
        return itemgetter(0), ([self.original],)
