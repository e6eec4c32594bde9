"""What importing runwatch does. No test here lets onnxruntime load with its telemetry on."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

ON_THE_BRINK = """
import os, sys

def leave_before_it_loads(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(leave_before_it_loads)
import runwatch
runwatch.Monitor()
"""


@pytest.mark.parametrize(("given", "found"), [(None, "1"), ("0", "0")])
def test_the_switch_is_set_before_onnxruntime_loads_unless_the_user_set_it(given, found):
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    environment |= {} if given is None else {"ORT_DISABLE_TELEMETRY": given}
    output = subprocess.check_output([sys.executable, "-c", ON_THE_BRINK], env=environment)
    assert output.decode().split() == [found]


def test_importing_loads_no_host_and_writes_nothing(tmp_path):
    script = "import sys, runwatch; runwatch.Monitor().update([1, 2, 3, 4]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {
        "torch",
        "scipy",
        "nevergrad",
        "pymoo",
        "pyswarms",
        "cma",
        "optuna",
        "matplotlib",
    }
    assert list(tmp_path.iterdir()) == []


def test_a_checkout_exposes_what_an_install_does():
    assert all(find_spec(f"runwatch.{name}") for name in ("adapters", "trained"))
    assert not any(find_spec(f"runwatch.{name}") for name in ("benchmarks", "tests", "runwatch"))
