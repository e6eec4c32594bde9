"""Print the league's tables. Finished runs are kept, so a rerun resumes."""

import typer

from benchmarks.common import pick
from benchmarks.league.entrants import HOSTS
from benchmarks.league.rivals import BARE_HOST
from benchmarks.league.standings import RIVAL_SEEDS
from benchmarks.league.suites import SUITES
from benchmarks.league.tables import TABLES, Selection


def main(
    tables: str = "league,fast,harm,rounds",
    suites: str = "all",
    hosts: str = BARE_HOST,
    seeds: int = len(RIVAL_SEEDS),
    policy: str = "auto",
    fast_policy: str = "fast",
    jobs: int = -1,
) -> None:
    """Tables, suites and hosts are names with commas between them, or "all".

    The table "rivals" runs nothing but the rivals. A target that is never reached costs more
    with more seeds, so only the default number compares fairly with them.
    """
    chosen = Selection(
        pick(suites, SUITES), pick(hosts, HOSTS), range(seeds), policy, fast_policy, jobs
    )
    for table in pick(tables, TABLES):
        TABLES[table](chosen)


if __name__ == "__main__":
    typer.run(main)
