"""What particular optimizers write. Each format is a declaration."""

import math
import re
from dataclasses import dataclass

from runwatch.common.types import Kind


@dataclass(frozen=True)
class Format:
    """Column names are in lower case, with underscores for spaces and hyphens."""

    host: str
    signature: str = ""
    """Finds the format in a line: in a table's header, or in a record."""
    layout: str = "table"
    """Or "json", or "pattern": then the signature's groups are the columns."""
    names: str = ""
    """The columns of a table whose header cannot be split into them."""
    value: str | None = None
    """A regular expression for the name of the value column. The usual names serve without it."""
    evaluations: str | None = None
    runs: str | None = None
    violations: str | None = None
    state: str | None = None
    feasible: str | None = None
    """The column that replaces the value once it has a number, in a run with constraints."""
    has_generations: bool = True
    """If not, a column that is named like a generation is one of the user's parameters."""
    maximize: bool | None = None
    failure: float = math.inf
    """Values from here on stand for a failed evaluation."""
    is_console: bool = False
    """Whether anything may be printed between the rows, and rows may be left out."""
    kind: Kind | None = None
    """Of optimizer, where all such logs hold a single search of one kind."""
    note: str = ""

    def is_in(self, line: str) -> bool:
        return re.search(self.signature, line) is not None


PLAIN = Format("a log")

_MATLAB = r"^\W*(Generation|Iteration)\s+(f-count|Func-count)\s+(f\(x\)|Penalty)\s+"
_ROUNDED = "MATLAB prints few digits. Gains below the last of them do not show."
_FIT_DAT = "iterat evaluations sigma axis_ratio bestever"

FORMATS = (
    Format(
        "scipy",
        r"differential_evolution step (?P<step>\d+): f\(x\)= *(?P<fx>\S+)",
        layout="pattern",
        kind="de",
        maximize=False,
    ),
    Format(
        "scipy",
        r"basinhopping step (?P<step>\d+): f \S+ trial_f .* lowest_f (?P<lowest_f>\S+)",
        layout="pattern",
        value="lowest_f",
        maximize=False,
    ),
    Format(
        "mealpy",
        r"Epoch: (?P<epoch>\d+)\s*,.*Global best:(?P<global_best>[^,]+),\s*Runtime",
        layout="pattern",
    ),
    Format(
        "pymoo",
        r"^\s*n_gen\s*\|\s*n_eval\s*\|.*f_min",
        value="f_min",
        violations="cv_min",
        maximize=False,
        is_console=True,
    ),
    Format(
        "pycma",
        r"^Iterat\s+#Fevals\s+function value",
        names="iterat fevals function_value axis_ratio sigma min_std max_std time",
        value="function_value",
        maximize=False,
        is_console=True,
    ),
    Format(
        "pycma",
        r"^% # columns=.*bestever.*best feasible",
        names=f"{_FIT_DAT} best_now median worst range quartile best_feasible",
        value="bestever",
        feasible="best_feasible",
        maximize=False,
        is_console=True,
    ),
    Format(
        "pycma", r"^%.*bestever", names=_FIT_DAT, value="bestever", maximize=False, is_console=True
    ),
    Format(
        "MATLAB",
        _MATLAB + r"[Cc]onstraint",
        names="generation f_count best_f(x) max_constraint stall",
        evaluations="f_count",
        violations="max_constraint",
        maximize=False,
        is_console=True,
        note=_ROUNDED,
    ),
    Format(
        "MATLAB",
        _MATLAB + r"(f\(x\)|Penalty)",
        names="generation f_count best_f(x) mean_f(x) stall",
        evaluations="f_count",
        maximize=False,
        is_console=True,
        note=_ROUNDED,
    ),
    Format("DEAP", r"^\s*gen\s+nevals\s", is_console=True),
    Format("IOHprofiler", r"^\s*evaluations\s+raw_y", value="raw_y"),
    Format(
        "optuna",
        r"(?i)^(?=.*\bnumber\b)(?=.*\bstate\b)(?=.*\bvalue)",
        value="value(_.+)?",
        violations="(system_attrs_)?constraints.*",
        state="state",
    ),
    Format(
        "nevergrad",
        r'^\s*\{(?=.*"#num-tell")(?=.*"#loss")',
        layout="json",
        value="#loss",
        evaluations="#num_tell",
        runs="#session|#optimizer",
        has_generations=False,
        maximize=False,
        failure=5e20,
        note="nevergrad logs no constraints, so every point counts as feasible.",
    ),
)

REFUSED = {
    r'^\s*n_gen\s*\|.*n_nds|"#losses#1"|\bnumber\b.*\bvalues_\w+.*\bvalues_\w+.*\bstate\b': (
        "this run has several objectives; runwatch follows one."
    ),
    r"(?i)\bnumber\b.*\b(system_attrs|constraints\W+constraints)\b.*\bstate\b": (
        "this table of optuna's has a header of two rows, which hides its constraints. "
        "Write it without multi_index=True."
    ),
}
"""Lines that show a log which cannot be followed, and why not."""
