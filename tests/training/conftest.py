import pytest

from runwatch.training import collect


@pytest.fixture(scope="session")
def collected(tmp_path_factory):
    """Twenty short runs of one shape."""
    path = tmp_path_factory.mktemp("runs") / "runs.db"
    collect(
        path,
        "bbob",
        functions=[1, 3, 8, 10, 15],
        dimension=3,
        runs=4,
        budget=1440,
        population=12,
        jobs=1,
    )
    return path
