"""Print the table of hosts for docs/hosts.md: `python -m runwatch.adapters`."""

from runwatch.hosts import Action, Adapter
from runwatch.hosts.registry import BUILT_IN_HOSTS, built_in

_HEADER = "Host", "Oldest", "Restart", "Retune", "Refine", "Constraints", "Maximise"


def capability_table() -> str:
    hosts = (*BUILT_IN_HOSTS, "scipy_callback")
    rows = [_HEADER, ["---"] * len(_HEADER), *(_row(a) for host in hosts for a in built_in(host))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _row(adapter: Adapter) -> list[str]:
    steered = ("mirror", "control"), ("load", "size")
    tunable = [
        *adapter.retune,
        *(name for method, name in steered if hasattr(adapter.driver, method)),
    ]
    restart, refine = (action in adapter.actions for action in (Action.RESTART, Action.REFINE))
    flags = [
        "yes" if flag else "-" for flag in (restart, refine, adapter.constraints, adapter.maximize)
    ]
    oldest = adapter.oldest[1] if adapter.oldest else "-"
    return [adapter.name, oldest, flags[0], ", ".join(tunable) or "-", *flags[1:]]


if __name__ == "__main__":
    print(capability_table())
