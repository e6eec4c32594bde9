"""Print the table of hosts for docs/hosts.md: `python -m runwatch.adapters`."""

from importlib import import_module

from runwatch.hosts.watch import BUILT_IN_HOSTS


def capability_table() -> str:
    lines = ["| Host | Stop | Restart | Retune | Constraints | Maximise |", "|---" * 6 + "|"]
    for host in (*BUILT_IN_HOSTS, "_callback"):
        for adapter in import_module(f"runwatch.adapters.{host}").ADAPTERS:
            flags = True, adapter.constraints, adapter.maximize
            stop, *rest = ("yes" if flag else "-" for flag in flags)
            restart = "-" if not adapter.restart else "near or fresh" if adapter.near else "fresh"
            cells = adapter.name, stop, restart, ", ".join(adapter.retune) or "-", *rest
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(capability_table())
