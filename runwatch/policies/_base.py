"""How the options of policies are checked."""

from typing import Annotated

from pydantic import ConfigDict, Field

OPTIONS = ConfigDict(extra="forbid", allow_inf_nan=False)
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]
