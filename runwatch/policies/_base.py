"""How the options of policies are checked."""

from dataclasses import fields
from functools import wraps
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

OPTIONS = ConfigDict(extra="forbid", allow_inf_nan=False)
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]

_ALLOWED: list[tuple[Any, str]] = [
    (NonNegative, "a finite number, 0 or more"),
    (Probability, "a number above 0 and below 1"),
    (PositiveFloat, "a finite number above 0"),
    (PositiveInt, "a whole number, 1 or more"),
    (float, "a finite number"),
    (bool, "True or False"),
]


def word_errors_plainly(*policies: Any) -> None:
    """Have their constructors raise a plain `ValueError` in place of pydantic's report."""
    for policy in policies:
        policy.__init__ = _with_plain_errors(policy)


def _with_plain_errors(policy: Any) -> Any:
    construct = policy.__init__

    @wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        try:
            construct(self, *args, **kwargs)
        except ValidationError as error:
            raise _in_words(policy, error.errors()[0]) from None

    return __init__


def _in_words(policy: Any, fault: Any) -> ValueError:
    if not fault["loc"]:  # The policy's own check has worded it.
        return fault["ctx"]["error"]
    options, name = {field.name: field.type for field in fields(policy)}, fault["loc"][0]
    if isinstance(name, int):
        name = dict(enumerate(options)).get(name, f"a further argument, {fault['input']!r}")
    if name not in options:
        takes = ", ".join(options) or "no options"
        return ValueError(f"{policy.__name__} takes {takes}, got {name}.")
    if fault["type"] == "multiple_argument_values":
        return ValueError(f"{policy.__name__} got {name} twice.")
    allowed = (words for kind, words in _ALLOWED if options[name] in (kind, kind | None))
    return ValueError(f"{name} must be {next(allowed, options[name])}, got {fault['input']!r}.")
