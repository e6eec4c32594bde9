"""Which of a file's jobs a run carries on, and what to tell the user if none."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from runwatch.common.errors import RunwatchError
from runwatch.runs._file import transaction
from runwatch.runs.resume.fingerprint import describe, differences
from runwatch.runs.resume.jobs import Job, read_jobs

POLICY = "the policy"
"""The one part of a setup that may change: values hold whatever decides where to look next."""


@dataclass
class Use:
    """What this process has done with a job."""

    ends: dict[object, int] = field(default_factory=dict)
    """Where its runs or their pieces ended, and their numbers. One that comes by is that run."""
    own_state: set[str] = field(default_factory=set)
    """The parts of the objective that changed while it ran, such as a count of its calls."""


USES: defaultdict[str, Use] = defaultdict(Use)


def choose(wanted: Job, but: Container[str] = ()) -> tuple[Job, str | None]:
    """Take the closest job that began in the same way, or else add `wanted` and say why."""
    with transaction(wanted.path, write=True) as database:
        jobs = [job for job in read_jobs(wanted.path, database) if job.id not in but]
        alike = [job for job in jobs if _beginning(job) == _beginning(wanted)]
        changes = {job.id: differences(job.objective, wanted.objective) for job in alike}
        for job in sorted(alike, key=lambda job: len(changes[job.id])):
            if USES[job.id].ends and not USES[job.id].own_state.issuperset(changes[job.id]):
                continue  # The script has gone on to another objective.
            if job.take():
                return job, None
            if not changes[job.id] and job.setup == wanted.setup:
                raise already_running(job)
        wanted.insert(database)
        others = [job for job in jobs if not (USES[job.id].ends or job.is_running())]
    return wanted, _mismatch(others, wanted) if others else None


def already_running(job: Job) -> RunwatchError:
    return RunwatchError(
        f"This very run is already going on in {job.path}. Wait for it to end, or give this one "
        "another seed or another file."
    )


def _beginning(job: Job) -> tuple:
    return job.host, job.first, job.setup | {POLICY: ""}


def _mismatch(others: list[Job], wanted: Job) -> str:
    other = min(others, key=lambda job: (job.finished, len(differences(job.setup, wanted.setup))))
    if other.host != wanted.host:
        return f"it holds a run of {other.host}"
    setup = describe(other.setup | {POLICY: ""}, wanted.setup | {POLICY: ""})
    guess = "the first point is another, so the seed is missing, or it or the bounds have changed"
    return "; ".join(filter(None, [setup or guess, describe(other.objective, wanted.objective)]))
