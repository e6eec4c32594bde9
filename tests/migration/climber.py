"""An optimizer with an adapter of a third party's, as docs/adapters.md describes one."""

import numpy as np

from runwatch.adapters import Hook


class Climber:
    def __init__(self):
        self.rng, self.centre, self.step = np.random.default_rng(0), np.full(2, 3.0), 1.0

    def climb(self, objective):
        points = self.centre + self.step * self.rng.normal(size=(20, 2))
        values = [objective(point) for point in points]
        self.centre, self.step = points[np.argmin(values)], 0.8 * self.step
        return values, points


class ClimberHook(Hook):
    methods = ("climb",)

    def climb(self, objective):
        self.monitor = monitor = self.monitor or self.watcher.start(budget=4000)
        generation = self.original("climb")(objective)
        monitor.guarded(monitor.update, *generation)
        return generation
