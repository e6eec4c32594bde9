"""Comparisons that back the figures in docs/. Run one with `python -m benchmarks.NAME`."""

import os

# mealpy draws a progress bar unless it logs, and that would count as the host's own time.
os.environ["TQDM_DISABLE"] = "1"
