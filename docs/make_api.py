"""Write docs/api.md from the docstrings: `python -m docs.make_api`."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "api.md"
COMMAND = "python -m docs.make_api"

SECTIONS = {
    "Watching": (
        "Import these from `runwatch`. The manual explains [its terms](policies.md#terms).",
        "runwatch: watch callback objective Monitor report",
    ),
    "Policies": (
        "Import these from `runwatch`. [Policies](policies.md) helps you to choose.",
        "runwatch: Stop Restart Retune Refine Limit Observe",
    ),
    "Results": (
        "[Seeing a run](reports.md) shows these in use. The last three come only from a report.",
        "runwatch: Report Reason Forecast Signal Action",
        "runwatch.core: evidence.Evidence refinement.Refinement hindsight.WhatIf",
    ),
    "Writing a policy": (
        "The manual has [an example](policies.md#a-policy-of-your-own).",
        "runwatch: Policy RunState core.search.Search",
    ),
    "Errors": (
        "Import these from `runwatch`. A bad argument raises `ValueError` or `TypeError`.",
        "runwatch: RunwatchError UnsupportedError ModelError RunFileError",
    ),
    "Stored runs": (
        "Import these from `runwatch.runs`. [Replay](replay.md) shows them in use.",
        "runwatch.runs: read_runs replay Run Columns",
    ),
    "Training": (
        "Import the functions from `runwatch.training`. See [Training](training.md).",
        "runwatch.training: collect train evaluate _train.Training _evaluate.Evaluation",
        "runwatch.training: scoring.ForecastScores _evaluate.StopScores",
    ),
    "Writing an adapter": (
        "Import the first five from `runwatch.adapters`, and the others from `runwatch.hosts`. "
        "[Writing an adapter](adapters.md) has examples.",
        "adapters: Adapter Hook Population Space Start",
        "runwatch.hosts: Driver Watcher HostedRun",
    ),
}
"""For each, its opening and then its names, as "module: name name"."""

MEMBERS = {
    "Monitor": "update refined restarted done forecast report",
    "Forecast": "evaluations known quantile probability_above to_dict",
    "Refinement": "method began_at cost value outcome",
    "RunState": (
        "evaluations generations generation_cost budget remaining seconds workers maximize "
        "best_value best_x lowest violation non_finite settings kind space actions signals "
        "at_checkpoint after_refinement search searches leader deficit refinements "
        "forecast tolerance agreeing_searches can_afford in_user_sign"
    ),
    "Search": (
        "started_at updates size latest reached best_position feasible spread recent_gain length "
        "is_flat is_independent keeps_its_best forecast"
    ),
    "Space": "dimension valid",
    "Watcher": "start report",
    "HostedRun": (
        "stopped done guarded restarted ended_by count count_all step requests answer resuming"
    ),
}
"""Classes that runwatch also uses within itself show only these. The others show all they have."""
INTERNAL = {
    *("Report.of", "Report.records", "Report.is_stationary", "Report.unused_actions"),
    *("Report.hindsight", "Report.is_likely_to_gain", "Evidence.of", "ForecastScores.of"),
    *("Hook.install", "Adapter.check_version"),
}
DECLARED = {
    *("decide", "actions", "priority", "role", "owns_convergence", "terms", "notes", "first_size"),
}
"""What the built-in policies have is explained once, under `Policy`."""
MADE_BY_USERS = {
    *("Monitor", "Stop", "Restart", "Retune", "Refine", "Limit", "Observe", "Signal"),
    *("Columns", "Adapter", "Population", "Space"),
}
"""The classes whose constructors are shown."""
TYPE_WORDS = {
    "float": "NonNegative Probability PositiveFloat",
    "int": "PositiveInt",
    "str": "Kind Outcome",
    "str or False": "Batch",
    "array": "Array ArrayLike",
    "dict": "Settings",
    "function": "Callable",
    "path": "PathLike Path",
    "path or paths": "Paths",
    "str, policy or list": "PolicyOption",
    "": "Any T Model",
}
"""What the page calls the aliases in annotations."""

WIDTH = 100


def page() -> str:
    blocks = [f"<!-- `{COMMAND}` makes this page from the docstrings. -->", "# API reference"]
    rows = [
        (f"[{title}](#{anchor(title)})", ", ".join(map(link, contents(title))))
        for title in SECTIONS
    ]
    blocks.append(table(("Section", "Names"), rows))
    for title, (opening, *_) in SECTIONS.items():
        blocks += [f"## {title}", opening]
        for item in contents(title):
            blocks.append(f"### {heading(item)}")
            blocks += of_class(item) if item.is_class else of_function(item, item.name)
    return "\n\n".join(filter(None, blocks)) + "\n"


@cache
def modules() -> griffe.ModulesCollection:
    loader = griffe.GriffeLoader(search_paths=[ROOT], allow_inspection=False)
    for package in ("runwatch", "adapters"):
        loader.load(package)
    return loader.modules_collection


def contents(title: str) -> list[Any]:
    groups = (group.split(": ") for group in SECTIONS[title][1:])
    found = (modules()[f"{module}.{name}"] for module, names in groups for name in names.split())
    return [item.final_target if item.is_alias else item for item in found]


@cache
def listed() -> dict[str, Any]:
    return {item.name: item for title in SECTIONS for item in contents(title)}


def of_function(function: Any, name: str) -> Iterator[str]:
    yield code(signature(function, name))
    yield prose(function)
    yield argument_table(function)


def of_class(cls: Any) -> Iterator[str]:
    constructor = cls.all_members.get("__init__")
    if cls.name in MADE_BY_USERS:
        yield code(signature(constructor, cls.name) if constructor else named_tuple(cls))
    yield prose(cls)
    if cls.name in MADE_BY_USERS and constructor:
        yield argument_table(constructor)
    shown = members(cls)
    attributes = [each for each in shown if each.is_attribute]
    methods = [each for each in shown if each.is_function]
    if "StrEnum" in map(str, cls.bases):
        yield table(("Value", "Meaning"), [(f"`{literal(a.value)}`", prose(a)) for a in attributes])
    else:
        rows = [(f"`{a.name}`", type_of(a.annotation), prose(a)) for a in attributes]
        yield table(("Attribute", "Type", "Meaning"), rows)
    rows = [
        (f"`{m.name}({', '.join(parameters(m))})`", type_of(m.returns), prose(m))
        for m in methods
        if not arguments(m)
    ]
    yield table(("Method", "Returns", "Meaning"), rows)
    for method in filter(arguments, methods):
        yield f"#### {cls.name}.{method.name}"
        yield from of_function(method, method.name)


def members(cls: Any) -> list[Any]:
    """Those of base classes come first."""
    if cls.name in MEMBERS:
        return [cls.all_members[name] for name in MEMBERS[cls.name].split()]
    found = {name: m for owner in [*cls.mro()[::-1], cls] for name, m in owner.members.items()}
    hidden = DECLARED if cls.path.startswith("runwatch.policies") else ()
    return [
        member
        for name, member in found.items()
        if not (name.startswith("_") or name in hidden or f"{cls.name}.{name}" in INTERNAL)
    ]


def parsed(item: Any) -> list[Any]:
    return item.docstring.parse("google", warnings=False) if item.docstring else []


def prose(item: Any) -> str:
    if item.is_attribute and str(item.value).startswith("_from_ledger("):
        return ast.literal_eval(str(item.value.arguments[-1]))
    text = "\n\n".join(part.value for part in parsed(item) if part.kind.value == "text")
    if not text:
        raise ValueError(f"{item.path} is public, so it needs a docstring. Or list it in INTERNAL.")
    return text


def arguments(function: Any) -> list[Any]:
    parts = (part.value for part in parsed(function) if part.kind.value == "parameters")
    return [argument for part in parts for argument in part]


def argument_table(function: Any) -> str:
    options = modules()["runwatch.hosts.options.OptionArguments"].members
    known = {**options, **{each.name: each for each in function.parameters}}
    rows = []
    for argument in arguments(function):
        names = argument.name.split(", ")
        if strangers := set(names) - set(known):
            raise ValueError(f"{function.path} describes {strangers}, which it does not take.")
        kinds = {type_of(known[name].annotation, none="") for name in names}
        kind = kinds.pop() if len(kinds) == 1 else ""
        rows.append((", ".join(f"`{name}`" for name in names), kind, argument.description))
    return table(("Argument", "Type", "Meaning"), rows)


def parameters(function: Any) -> Iterator[str]:
    kinds, has_star = griffe.ParameterKind, False
    for each in function.parameters:
        if each.kind is kinds.keyword_only and not has_star:
            has_star = True
            yield "*"
        if each.kind is kinds.var_positional:
            has_star = True
            yield f"*{each.name}"
        elif each.kind is kinds.var_keyword:
            yield f"**{each.name}"
        elif each.name not in ("self", "cls") and not is_class_variable(each):
            yield with_default(each.name, each.default)


def is_class_variable(parameter: Any) -> bool:
    """griffe takes a bare `ClassVar` of a dataclass for a field."""
    return str(parameter.annotation) == "ClassVar"


def with_default(name: str, default: Any) -> str:
    return name if default is None else f"{name}={literal(default)}"


def literal(value: Any) -> str:
    return str(value).replace("'", '"')


def named_tuple(cls: Any) -> str:
    return f"{cls.name}({', '.join(with_default(m.name, m.value) for m in members(cls))})"


def signature(function: Any, name: str) -> str:
    returned = str(function.returns)
    result = f" -> {returned}" if re.fullmatch(r"int|list\[\w+]", returned) else ""
    result = f" -> {returned}" if returned in listed() else result
    parts = list(parameters(function))
    if len(whole := f"{name}({', '.join(parts)}){result}") <= WIDTH:
        return whole
    lines = [""]
    for part in parts:
        if len(f"    {lines[-1]} {part},") > WIDTH:
            lines.append("")
        lines[-1] += f" {part},"
    return "\n".join([f"{name}(", *(f"   {line}" for line in lines), f"){result}"])


def type_of(annotation: Any, none: str = "None") -> str:
    """An annotation in words, with links to the classes on the page."""

    def words(node: ast.expr) -> str:
        match node:
            case ast.Constant(None):
                return none
            case ast.Constant(str(name)) | ast.Name(name):
                plain = (word for word, aliases in TYPE_WORDS.items() if name in aliases.split())
                return link(listed()[name]) if name in listed() else next(plain, name)
            case ast.BinOp(left, _, right):
                return " or ".join(filter(None, [words(left), words(right)]))
            case ast.Subscript(ast.Name("ClassVar"), inner):
                return words(inner)
            case ast.Subscript(ast.Name("dict"), ast.Tuple([_, inner])) if words(inner):
                return f"dict of {words(inner)}"
            case ast.Subscript(outer, ast.Name() as inner) | ast.Subscript(
                outer, ast.Tuple([inner, ast.Constant()])
            ):
                return f"{words(outer).lower()} of {words(inner)}"
            case ast.Subscript(outer):
                return words(outer).lower()
        raise ValueError(f"Cannot put the annotation {annotation} into words.")

    text = str(annotation)
    return "" if text == "None" else words(ast.parse(text, mode="eval").body)


def heading(item: Any) -> str:
    """The word "class" keeps the anchors of `Report` and `report` apart."""
    return f"class {item.name}" if item.is_class else item.name


def anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def link(item: Any) -> str:
    return f"[{item.name}](#{anchor(heading(item))})"


def code(text: str) -> str:
    """Marked "py", since the tests run the blocks that are marked "python"."""
    return f"```py\n{text}\n```"


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    """Empty without rows. A column that no row fills is left out."""
    if not rows:
        return ""
    filled = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    header, *rows = zip(*filled, strict=True)
    lines = [" | ".join(" ".join(text.split()) for text in row) for row in (header, *rows)]
    first, *others = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *others])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
