"""Which models a study trains."""

import tomllib
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from runwatch.model.manifest import Frozen
from runwatch.training.config import Schedule

DE_SETTINGS = {
    # Table 1. Its first row kept one number of two, read here as F, with CR mid-range.
    1: ("best2bin", 0.02413998, 0.5),
    2: ("best3bin", 0.533438, 0.809657),
    3: ("best2bin", 0.86297832, 0.993288),
    4: ("randtobest1exp", 0.13880461, 0.51662),
    5: ("best2exp", 0.62580896, 0.996116),
    6: ("best1bin", 0.61725517, 0.514743),
    7: ("randrand1bin", 0.51621263, 0.686841),
    8: ("rand2exp", 0.33006038, 0.02807569),
    9: ("rand2bin", 0.13379181, 0.364538),
    10: ("best1bin", 0.45144689, 0.17318233),
}


class Scenario(NamedTuple):
    """One set of runs with one window and horizon. Every encoding gets the same splits of it."""

    setting: int
    dimension: int
    functions: tuple[int, ...]
    window: int
    horizon: int
    losses: tuple[str, ...]
    encodings: tuple[str, ...]


class Block(Frozen):
    """Every combination of these. The defaults are the paper's whole grid."""

    settings: tuple[int, ...] = tuple(DE_SETTINGS)
    dimension: int = 10
    functions: tuple[int, ...] = tuple(range(1, 31))
    scopes: tuple[Literal["personalised", "general"], ...] = ("personalised", "general")
    windows_and_horizons: tuple[tuple[int, int], ...] = tuple(
        product((1, 10, 20, 30), (10, 20, 30, 40))
    )
    encodings: tuple[Literal["ff", "ffs", "iela", "summary"], ...] = ("ff", "ffs", "iela")
    losses: tuple[Literal["mse", "l1"], ...] = ("mse",)

    def scenarios(self) -> list[Scenario]:
        groups = (
            [(function,) for function in self.functions] if "personalised" in self.scopes else []
        )
        groups += [self.functions] if "general" in self.scopes else []
        return [
            Scenario(setting, self.dimension, functions, *pair, self.losses, self.encodings)
            for setting, pair, functions in product(
                self.settings, self.windows_and_horizons, groups
            )
        ]


class Study(Frozen):
    runs: int = 30
    generations: int = 10_000
    """With a population of D, a budget of 10,000 D evaluations."""
    schedule: Schedule = Schedule()
    tested_per_run: int | None = None
    """A random sample of each test run's windows; by default all."""
    together: bool = False
    """Train all scenarios with as many windows in one process, and on a GPU as one CUDA graph."""
    blocks: tuple[Block, ...] = (Block(),)

    @classmethod
    def read(cls, path: Path) -> Study:
        return cls.model_validate(tomllib.loads(path.read_text()))

    def scenarios(self) -> list[Scenario]:
        return [scenario for block in self.blocks for scenario in block.scenarios()]

    def groups(self) -> list[tuple[Scenario, ...]]:
        """The scenarios that one process trains."""
        groups = defaultdict(list)
        for s in self.scenarios():
            groups[(len(s.functions), s.window + s.horizon) if self.together else s].append(s)
        return [tuple(group) for group in groups.values()]

    def model_count(self) -> int:
        return sum(len(s.losses) * len(set(s.encodings) - {"summary"}) for s in self.scenarios())
