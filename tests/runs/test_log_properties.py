"""How a log is cut, and how it is fed to the engine, change nothing."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from runwatch import Stop
from runwatch.runs import Columns, Run, replay
from runwatch.runs._batch import Batch
from runwatch.runs.logs.reader import LogReader

SEEDS = st.integers(0, 2**32 - 1)
LAYOUTS = {
    "gen,f,x0,run\n": "{gen},{f},0.5,{run}\n",
    "gen;evals;loss;note\n": '{n};30;{comma};"a\nb"\n',
    "evaluations raw_y\n": "{spent} {f}\n",
    "Iterat #Fevals   function value  axis\n": "{n} {spent} {f} 1 1 1 1 0:00.1\n",
    "loss\n": "{f}\n",
    "": "März: gen={n} evals={spent} best={f}\n",
}


@st.composite
def logs(draw):
    header, row = draw(st.sampled_from(list(LAYOUTS.items())))
    rng, text = np.random.default_rng(draw(SEEDS)), "Größe der Population, März\n" + header
    for repeat in range(1 if header == "loss\n" else 2):
        text, spent = text + header * repeat, 0
        for n in range(1, draw(st.integers(3, 30))):
            f = str(rng.choice([rng.random() / n, np.nan], p=[0.9, 0.1]))
            spent += rng.choice([2, 15, 90])
            cells = {"gen": n // 3, "run": rng.choice(["a", "b"]), "comma": f.replace(".", ",")}
            text += row.format(n=n, f=f, spent=spent, **cells)
            text += rng.choice(["", "\n", 'Saved as "x\n'], p=[0.8, 0.1, 0.1])
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


def read(pieces):
    reader = LogReader("log", Columns())
    for piece in pieces:
        reader.feed(piece)
    reader.close()
    return [(run.label, list(reader.notes(run)), vars(run.take())) for run in reader.runs]


@given(logs(), st.lists(st.floats(0, 1), max_size=25), st.integers(0, 60))
def test_any_cutting_gives_the_same_runs(log, shares, single_bytes):
    cuts = sorted([*range(single_bytes), *(int(share * len(log)) for share in shares)])
    whole = read([log])
    assert whole
    pieces = (log[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    np.testing.assert_equal(read(pieces), whole)


@given(st.sampled_from(",;\t| "), st.lists(st.text(' \t"#,;|%xé\f\x1a', max_size=8), min_size=3))
def test_text_between_the_rows_is_passed_over(delimiter, between):
    rows = (f"{n}{delimiter}{-n}\n{text}\n" for n, text in enumerate(between))
    [(_, _, batch)] = read([f"gen{delimiter}f\n{''.join(rows)}".encode()])
    assert batch["values"].tolist() == [-n for n in range(len(between))]


@given(
    seed=SEEDS,
    shape=st.sampled_from([(1, 1), (1, 2), (1, 25), (10, 10), (6, 0), (0, 0)]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_a_bulk_replay_is_the_same_as_one_generation_at_a_time(seed, shape, flags):
    (size, cost), (maximize, constrained, placed, is_whole, best_only) = shape, flags
    rng, count = np.random.default_rng(seed), 600
    sizes = np.full(count, size) if size else rng.integers(1, 9, count)
    costs = np.full(count, cost) if cost else rng.integers(0, 9, count)
    rows = sizes.sum()
    values = 1 + rng.random(rows) * np.exp(-40 * np.arange(rows) / rows)
    values = np.minimum.accumulate(values) if best_only else values
    values[rng.random(rows) < 0.01] = np.nan
    violation = np.maximum(rng.normal(size=rows) + 3 - np.log1p(np.arange(rows)) / 2, 0)
    batch = Batch(
        -values if maximize else values,
        rng.random((rows, 2)) if placed else None,
        violation if constrained else None,
        sizes.cumsum(),
        costs,
        is_whole=is_whole,
    )
    run = Run("run", batch, costs.sum(), int(costs.sum()), maximize=maximize)
    bulk, single = (
        replay(r, Stop(atol=1e-6)) for r in (run, replace(run, generations=lambda: batch()))
    )
    assert bulk.to_dict() == single.to_dict()
    traces = (report.searches[-1].trace for report in (bulk, single))
    np.testing.assert_array_equal(*(trace.rows_until_now() for trace in traces))
