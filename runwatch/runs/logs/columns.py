"""Which column holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_USUAL_NAMES = {
    # Within one string, two matches are ambiguous. A later one counts if no earlier one matches.
    "value": (
        "fitness loss f(x) fx fval fun value objective cost",
        "best best_f best_fitness best_loss best_value best_so_far best_cost best_f(x) "
        "best_objective fbest f_best bestf gbest global_best",
        "f",
        "score error energy best_score",
        "result",
        "y",
    ),
    "generation": ("generation gen n_gen", "iteration iter epoch step"),
    "run": ("run run_id", "seed"),
    "evaluations": (
        "evaluations evals nfev nevals n_eval n_evals fevals nfe",
        "evaluation eval calls call",
    ),
    "violation": ("violation constraint_violation",),
}
NO_COLUMN = "none"
"""In place of a name: no column has this role, whatever the names suggest."""

_POSITION = re.compile(r"x_?\[?(\d+)\]?")


@dataclass(frozen=True)
class Columns:
    """Which column of a log holds what, where the names are not the usual ones.

    Give each by name, or by its number from 1. "none" says that no column is the generation, the
    run, the evaluations or the violation.
    """

    value: str | None = None
    """The objective's value."""
    generation: str | None = None
    """The generation's number."""
    run: str | None = None
    """The run's label, in a log of several runs."""
    evaluations: str | None = None
    """The evaluations so far, or those of each generation."""
    positions: Sequence[str] = ()
    """The variables, in order."""
    violation: str | None = None
    """The constraint violation; feasible if 0 or less."""
    pattern: str | None = None
    """For lines that are no table: a regular expression whose named groups are the columns."""

    def __post_init__(self) -> None:
        if self.pattern is None:
            return
        try:
            groups = re.compile(self.pattern).groupindex
        except re.error as error:
            raise ValueError(f"The pattern is no regular expression: {error}.") from None
        if not (groups or re.compile(self.pattern).groups == 1):
            raise ValueError(r"The pattern needs a group for the value, such as (?P<value>\S+).")


@dataclass(frozen=True)
class Roles:
    """The places of the columns that are used."""

    names: Sequence[str]
    value: int
    generation: int | None
    evaluations: int | None
    runs: Sequence[int]
    """Together these name a row's run."""
    positions: Sequence[int]
    violations: Sequence[int]
    state: int | None = None
    """Only the rows whose state is "complete" count."""

    @property
    def counters(self) -> list[int]:
        return [place for place in (self.generation, self.evaluations) if place is not None]

    @property
    def numeric(self) -> list[int]:
        return [*self.counters, self.value, *self.positions]

    @property
    def textual(self) -> list[int]:
        return [place for place in (*self.runs, self.state, *self.violations) if place is not None]

    def __str__(self) -> str:
        single = "value", "generation", "evaluations"
        used: dict[str, Sequence] = {role: [getattr(self, role)] for role in single}
        used |= {"run": self.runs, "violation": self.violations, "positions": self.positions}
        return ", ".join(
            f"{role} {self._listed(places)}"
            for role, places in used.items()
            if places and places[0] is not None
        )

    def _listed(self, places: Sequence[int]) -> str:
        names = [repr(self.names[place] or str(place + 1)) for place in places]
        return " ".join(names if len(names) < 4 else [names[0], "to", names[-1]])


def normal(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lstrip("#% ").lower())


def names_a_value(names: Sequence[str], columns: Columns) -> bool:
    if columns.value:
        return columns.value in names or normal(columns.value) in names
    return not _ANY_VALUE.isdisjoint(names)


def choose(names: Sequence[str], columns: Columns, maximize: bool) -> Roles:
    """Raises `ValueError` with a question, where a guess could be wrong."""
    others = {
        role: _place(names, role, getattr(columns, role), _USUAL_NAMES[role])
        for role in ("generation", "run", "evaluations", "violation")
    }
    if columns.positions:
        positions = [_given(names, name) for name in columns.positions]
    else:
        found = ((_POSITION.fullmatch(name), place) for place, name in enumerate(names))
        positions = [place for _, place in sorted((int(m[1]), place) for m, place in found if m)]
    unexplained = [n for p, n in enumerate(names) if n and p not in (*others.values(), *positions)]
    usual = [tier for tier in _values(maximize) if not _means_something_else(tier, unexplained)]
    value = _place(names, "value", columns.value, usual)
    if value is None:
        raise ValueError(
            f"which of {', '.join(unexplained or names)} holds the objective's values? "
            "Name it with --value-column."
        )
    # A column that was asked for as the value has no second role.
    generation, run, evaluations, violation = (None if p == value else p for p in others.values())
    runs, violations = ([] if place is None else [place] for place in (run, violation))
    return Roles(names, value, generation, evaluations, runs, positions, violations)


def _values(maximize: bool) -> list[str]:
    """Statistics of a population come last. Which of them is the best depends on the direction."""
    statistic = "{0} f_{0} f{0} {0}_f {0}_fitness".format("max" if maximize else "min")
    return [*_USUAL_NAMES["value"], statistic]


_ANY_VALUE = frozenset(" ".join(_values(False) + _values(True)).split())


def _means_something_else(name: str, unexplained: Sequence[str]) -> bool:
    """F beside CR is differential evolution's setting, and y beside x may be a coordinate."""
    if name == "f":
        return "cr" in unexplained
    return name == "y" and "x" in unexplained and len(unexplained) > 2


def _place(names: Sequence[str], role: str, given: str | None, usual: Sequence[str]) -> int | None:
    if given:
        return None if given == NO_COLUMN else _given(names, given)
    for tier in usual:
        places = [place for place, name in enumerate(names) if name in tier.split()]
        if len(places) > 1:
            both = " and ".join(repr(names[place]) for place in places)
            # Fields of the form name=value can be chosen only by their names.
            choices = " or ".join(
                names[p] if names.count(names[p]) == 1 else str(p + 1) for p in places
            )
            raise ValueError(
                f"{both} could each be the {role} column. Choose with --{role}-column {choices}."
            )
        if places:
            return places[0]
    return None


def _given(names: Sequence[str], given: str) -> int:
    name = given if given in names else normal(given)
    places = [place for place, other in enumerate(names) if other == name]
    if len(places) > 1:
        numbers = " or ".join(str(place + 1) for place in places)
        raise ValueError(f"several columns are called {given!r}. Give its number: {numbers}.")
    if places:
        return places[0]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise ValueError(f"no column {given!r} among {', '.join(names)}.")
