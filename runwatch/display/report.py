"""The report as users get it: its data, and the ways to look at it."""

from typing import TYPE_CHECKING, Any

from runwatch.common.checkpoint import saved
from runwatch.common.types import PathLike
from runwatch.core.advice import Advice
from runwatch.display.data import as_data
from runwatch.display.page import fragment, write_page
from runwatch.display.text import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@saved
class Report(Advice):
    """What happened in a run, and why. `print(report)` gives a summary.

    Values are in the objective's own sign and unit.
    """

    def plot(self) -> "Figure":  # noqa: UP037 (inspect.signature would look it up)
        """Draw the best value, the forecasts against what came true, diversity and actions."""
        from runwatch.display.plot import plot_in_pyplot  # matplotlib is an extra.

        return plot_in_pyplot(self)

    def to_html(self, path: PathLike) -> None:
        """Write the summary, the best point and the plot as one self-contained page."""
        write_page(path, "runwatch report", [(self.host, self)])

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON data."""
        return as_data(self)

    def _repr_html_(self) -> str:
        return fragment(self)

    def __str__(self) -> str:
        return "\n".join(summary(self))

    def __repr__(self) -> str:
        return f"<Report: {self.reason}, best {self.best_value}, {self.evaluations:,} evaluations>"
