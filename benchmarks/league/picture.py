"""Draw the README's picture of the league: `python -m benchmarks.league.picture`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg  # It cannot load after minionpy.
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.league.entrants import Entrant
from benchmarks.league.rivals import BARE_HOST
from benchmarks.league.scoring import Score
from benchmarks.league.standings import RIVAL_SEEDS, best_rival, entrant_score, rival_scores

_TITLES = {"applied-test": "Fits and designs", "cec2014-10": "CEC2014", "cec2011": "CEC2011"}
_EVALUATIONS = np.geomspace(30, 40_000, 200)


def _draw(axes: Axes, score: Score, **style: object) -> None:
    reached = score.solved[..., None] & (score.spent[..., None] <= _EVALUATIONS)
    axes.semilogx(_EVALUATIONS, reached.mean(axis=(0, 1, 2)), **style)


if __name__ == "__main__":
    figure = Figure((10, 3.4), layout="constrained")
    panels = figure.subplots(1, len(_TITLES), sharey=True)
    for axes, (suite, title) in zip(panels, _TITLES.items(), strict=True):
        rivals, best = rival_scores(suite), best_rival(suite)
        watched = entrant_score(suite, Entrant(BARE_HOST, "auto"), RIVAL_SEEDS)
        _draw(axes, watched, color="#0072B2", linewidth=2.5, zorder=4, label='scipy under "auto"')
        _draw(axes, rivals.pop(BARE_HOST), color="black", zorder=3, label="plain scipy")
        _draw(axes, rivals.pop(best), color="#D55E00", zorder=3, label=f"best rival: {best}")
        for other in rivals.values():
            _draw(axes, other, color="0.8", linewidth=1)
        axes.set(title=title, xlabel="Evaluations", ylim=(0, 1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left", fontsize=8)
    panels[0].set_ylabel("Targets reached")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    FigureCanvasAgg(figure).print_figure("docs/league.png", dpi=100)
