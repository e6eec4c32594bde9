"""One call of `watch`."""

from dataclasses import replace
from typing import Any

from runwatch.common.checkpoint import saved
from runwatch.common.errors import RunwatchError, UnsupportedError
from runwatch.display.report import Report
from runwatch.hosts.adapter import Adapter
from runwatch.hosts.hosted import HostedRun
from runwatch.hosts.options import Options, cannot_resume


@saved
class Watcher:
    """Holds the options of one call of `watch`, and starts each run."""

    def __init__(self, adapter: Adapter, options: Options) -> None:
        if options.maximize and not adapter.maximize:
            raise UnsupportedError(f"{adapter.name} only minimises: negate the objective instead.")
        if options.resume and not adapter.resumes:
            raise cannot_resume(adapter.name, adapter.instead_of_resume)
        self.host, self._near = adapter.name, adapter.near
        self.plan = options.plan(adapter.actions, adapter.name)
        self.options = options.opened()
        self.latest: HostedRun | Report | None = None

    def start(
        self, budget: float | None = None, maximize: bool | None = None, driver: Any = None
    ) -> HostedRun:
        """Begin a run. `budget` and `maximize` are the host's own, where it has them."""
        options = self.options
        if maximize is not None:
            if options.maximize not in (None, maximize):
                raise ValueError(
                    f"maximize={options.maximize} contradicts {self.host}'s direction."
                )
            options = replace(options, maximize=maximize)
        self.latest = run = HostedRun(self.host, options, self.plan, driver, bool(maximize))
        run.run.can_restart_near = self._near
        run.expect(budget)
        return run

    def report(self) -> Report:
        """The report of the latest run."""
        if self.latest is None:
            raise RunwatchError(f"{self.host} is watched, but has not run yet.")
        return self.latest if isinstance(self.latest, Report) else self.latest.report()

    def __deepcopy__(self, memo: dict) -> Watcher:
        # Hosts copy optimizers before they run them, and the original should get the report.
        return self

    def __getstate__(self) -> dict[str, Any]:
        # A run holds the user's objective, which need not pickle. A hook stores its own run.
        return vars(self) | {"latest": self.latest and self.report()}
