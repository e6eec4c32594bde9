"""Draw the picture of a run in the manual: `python -m benchmarks.picture`."""

from scipy.optimize import differential_evolution, rosen

from runwatch import report, watch

if __name__ == "__main__":
    observed = watch(differential_evolution, policy="observe")
    observed(rosen, [(-5, 5)] * 5, rng=0, polish=False)
    report(observed).plot().savefig("docs/run.png", dpi=90)
