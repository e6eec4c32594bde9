"""onnxruntime's telemetry is off before it loads. No test here lets it load."""

import os
import subprocess
import sys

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
