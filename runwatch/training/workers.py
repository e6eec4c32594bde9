"""Run independent jobs in local processes, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from joblib import Parallel, delayed, parallel_config

from runwatch.common.errors import needs_extra
from runwatch.display.tasks import tracked


@dataclass(frozen=True)
class Workers:
    jobs: int = -1
    """Local processes; -1 for one on each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, which reruns the jobs of any worker that it loses."""
    progress: bool = False

    def map[T](self, work: Callable[..., T], tasks: Sequence[tuple], label: str) -> Iterator[T]:
        """`work(*task)` for each task, in order."""
        if not tasks:
            return
        with ExitStack() as stack:
            if self.scheduler:
                with needs_extra("cluster"):
                    from distributed import Client

                stack.enter_context(Client(self.scheduler))
                stack.enter_context(parallel_config("dask"))
            parallel = Parallel(self.jobs, return_as="generator", batch_size=1)
            results = parallel(delayed(work)(*task) for task in tasks)
            yield from tracked(results, label, self.progress, len(tasks))
