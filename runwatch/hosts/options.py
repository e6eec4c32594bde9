"""The options that `watch`, `callback`, `objective` and `Monitor` share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypedDict

from runwatch.common.checkpoint import picklable_or_none, saved
from runwatch.common.errors import UnsupportedError, checked_kind, unknown
from runwatch.common.types import PathLike, StatedKind
from runwatch.core.plan import Plan
from runwatch.core.signal import Action, Signal
from runwatch.model.graph import Model, load_model
from runwatch.policies import PolicyOption, Stop, plan_for

IN_A_LOOP = (
    "There runwatch does not make the calls of the objective. Wrap that in "
    "runwatch.objective(f, record=..., resume=True), or pickle the optimizer from time to time."
)


class OptionArguments(TypedDict, total=False):
    atol: float | None
    rtol: float | None
    risk: float | None
    budget: int | None
    maximize: bool | None
    kind: StatedKind | None
    model: PathLike | Model | None
    record: PathLike | None
    resume: bool
    progress: bool
    on_signal: Callable[[Signal], object] | None


def cannot_resume(what: str, advice: str) -> UnsupportedError:
    return UnsupportedError(f"resume=True does not work with {what}. {advice}")


@saved
@dataclass(frozen=True)
class Options:
    policy: PolicyOption = "stop"
    budget: int | None = None
    """Evaluations. A host's own budget counts too, and the smaller one holds."""
    maximize: bool | None = None
    model: PathLike | Model | None = None
    """A folder that `runwatch train` wrote; by default the shipped model."""
    record: PathLike | None = None
    """A run file to append every run to."""
    progress: bool = False
    on_signal: Callable[[Signal], object] | None = None
    """Called with every stop, restart, retune and refinement."""
    atol: float | None = None
    rtol: float | None = None
    risk: float | None = None
    resume: bool = False
    """Answer the evaluations that `record` holds of this run, and store each new one at once."""
    kind: StatedKind | None = None

    def __post_init__(self) -> None:
        checked_kind(self.kind)
        budget = self.budget
        if budget is not None:
            if isinstance(budget, bool) or not isinstance(budget, Real) or budget % 1 or budget < 1:
                raise ValueError(f"budget must be a whole number of evaluations, got {budget!r}.")
            object.__setattr__(self, "budget", int(budget))
        if self.maximize not in (None, True, False):
            raise ValueError(f"maximize must be True or False, got {self.maximize!r}.")
        if self.on_signal is not None and not callable(self.on_signal):
            raise TypeError(f"on_signal must be callable, got {self.on_signal!r}.")
        if self.resume not in (True, False):
            raise ValueError(f"resume must be True or False, got {self.resume!r}.")
        if self.resume and self.record is None:
            raise ValueError('resume=True needs a file to resume from, such as record="job.db".')

    @classmethod
    def given(cls, policy: PolicyOption, options: OptionArguments) -> Options:
        """From a user's keywords, which may be misspelt."""
        known = OptionArguments.__annotations__
        if strangers := [name for name in options if name not in known]:
            raise TypeError(*unknown("option", strangers[0], known).args)
        return cls(policy, **options)

    def plan(self, possible: frozenset[Action], host: str) -> Plan:
        terms = Stop(atol=self.atol, rtol=self.rtol, risk=self.risk).terms
        return plan_for(self.policy, possible, host, terms)

    def opened(self) -> Options:
        """With the model loaded and the run file made, so that a fault shows before the run."""
        record = self.record
        if record is not None:
            from runwatch.runs._file import prepare  # Most runs need no database.

            record = prepare(record)
        return replace(self, model=load_model(self.model), record=record)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_signal": picklable_or_none(self.on_signal)}
