from functools import partial

import pytest

from runwatch import UnsupportedError, watch

pytestmark = pytest.mark.filterwarnings("ignore")


def test_pygmo_is_stepped_with_its_exact_settings():
    pygmo = pytest.importorskip("pygmo")

    def champion(attach, kind, **settings):
        algorithm = attach(pygmo.algorithm(kind(gen=60, seed=3, **settings)))
        population = algorithm.evolve(pygmo.population(pygmo.rosenbrock(4), 20, seed=3))
        return algorithm.get_name(), population.champion_f[0], population.problem.get_fevals()

    for kind, settings in [
        (pygmo.de, {"F": 1 / 3, "ftol": 1e-9}),
        (pygmo.de, {"ftol": 500.0}),
        (pygmo.de1220, {"allowed_variants": [2, 7, 13]}),
        (pygmo.pso_gen, {"omega": 2 / 3}),
    ]:
        observed = champion(partial(watch, policy="observe"), kind, **settings)
        assert observed == champion(lambda algorithm: algorithm, kind, **settings)
    with pytest.raises(UnsupportedError):
        watch(pygmo.algorithm(pygmo.sga()))
