import json
import shutil
from pathlib import Path

import pytest

from runwatch import ModelError, Monitor, Reason
from runwatch.model.graph import shipped
from runwatch.model.manifest import Manifest
from tests.support import DATA, ROOT, generations, monitored


@pytest.fixture
def folder():
    return Path(shutil.copytree(shipped("forecaster"), "model"))


def edit(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "No complete model"),
        (lambda folder: next(folder.glob("*.onnx")).unlink(), "No complete model"),
        (lambda folder: next(folder.glob("*.onnx")).write_bytes(b"onnx"), "checksum"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "damaged"),
        (lambda folder: edit(folder, window=0), "damaged"),
        (lambda folder: edit(folder, format=3), "Upgrade runwatch"),
    ],
)
def test_a_bad_model_is_refused_before_the_run(folder, damage, message):
    Monitor(model=folder)
    damage(folder)
    with pytest.raises(ModelError, match=message):
        Monitor(model=folder)


def test_a_write_that_fails_leaves_the_old_model(folder, monkeypatch):
    manifest, graph = Manifest.read(folder)
    monkeypatch.setattr(Manifest, "model_dump_json", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        manifest.write(folder, b"another graph")
    assert Manifest.read(folder) == (manifest, graph)


@pytest.mark.parametrize("name", ["summary", "ffs"])
def test_models_of_format_1_still_forecast_the_same(name):
    expected = json.loads((DATA / "format-1" / "forecasts.json").read_text())[name]
    monitor = monitored(
        generations(20, size=6), "observe", model=DATA / "format-1" / name, budget=999
    )
    assert monitor.forecast(5).quantile(0.9) == pytest.approx(expected, rel=0.02)


def test_a_fixed_horizon_model_keeps_to_its_shape_and_horizon_and_never_stops():
    model = DATA / "format-1" / "ffs"
    monitor = monitored(generations(300, size=6), model=model)
    assert monitor.report().reason is Reason.BUDGET
    assert "no whole-run calibration" in str(monitor.report())
    with pytest.raises(ModelError, match="only 5 generations"):
        monitor.forecast(6)
    with pytest.raises(ModelError, match="6 members in 3 dimensions"):
        monitored(generations(1, size=7), model=model)


def test_the_shipped_models_are_small():
    assert sum(path.stat().st_size for path in (ROOT / "trained").glob("[fr]*/*")) < 2_000_000
