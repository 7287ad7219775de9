import json
import os
import shutil
import tomllib
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas
import polars
import psctl
import pyarrow as pa
import pytest
from support import JOB, SHARE, TEST_FILE, assert_printed, command

TRAIN_FILE = SHARE / "data/sample-train.csv.gz"


def scores_of(path):
    return psctl.load(path).predict(pandas.read_csv(TEST_FILE))


def test_a_frame_trains_the_model_that_its_file_does(sample):
    job = SHARE / "configs/two-phase.toml"
    command("train", job, "--output", "file", "--set", "train.workers=1")
    for frame in (sample, polars.read_csv(TRAIN_FILE)):
        run = psctl.train(job, data=frame, overrides={"train.workers": 1}, restart=True)
        assert run.path == os.path.abspath("runs/two-phase")
        assert_printed(scores_of(run), "file", TEST_FILE)


def test_init_gives_the_job_of_the_command(sample):
    job = tomllib.loads(command("init", TRAIN_FILE, "--label", "clicked"))
    assert psctl.init(TRAIN_FILE, "clicked") == job
    del job["data"]["train"]
    assert psctl.init(sample, label="clicked") == job


def test_a_dict_keeps_its_texts_numbers_and_relative_paths():
    name = 'a "b"\\ \x7f 😀=[c],'
    Path("-d=1").mkdir()
    pandas.DataFrame({name: ["p", "q"], "y": [0, 1]}).to_csv("-d=1/rows.csv", index=False)
    job = {
        "seed": np.int64(5),
        "data": {"label": "y", "train": Path("-d=1/rows.csv")},
        "features": [{"columns": pandas.Index([name]), "kind": "sparse"}],
        "phases": ({"model": {"type": "lr"}},),
    }
    overrides = {"tables.ids.l2": np.float64(1e-7), "train.shuffle": np.False_}
    run = psctl.train(job, output="-run", overrides=overrides)
    resolved = tomllib.loads(Path(run, "resolved-job.toml").read_text())
    assert resolved["seed"] == 5
    assert resolved["tables"]["ids"]["l2"] == 1e-7
    assert resolved["train"]["shuffle"] is False
    assert psctl.load(run).columns == (name,)


@pytest.mark.parametrize("overrides", [{}, {"train.epochs": 2, "data.validation": 0.1}])
def test_only_the_same_frame_resumes(sample, overrides):
    def train(data, **options):
        return psctl.train(JOB, data, output="run", overrides=overrides, **options)

    def trained():
        return [line for line in psctl.Run("run").metrics if line["event"] == "train"]

    first = scores_of(train(sample))
    lines = trained()
    table = pa.table(sample)
    for same in (sample.copy(), pa.concat_tables([table[:777], table[777:]])):
        train(same)
        assert trained() == lines

    changed = sample.copy()
    changed.loc[5, "clicked"] ^= 1
    with pytest.raises(psctl.UsageError, match="restart"):
        train(changed)
    assert len(os.listdir("run/frames")) == 1
    assert np.array_equal(scores_of("run"), first)
    assert not np.array_equal(scores_of(train(changed, restart=True)), first)


def test_more_frames_go_on(sample):
    psctl.train(JOB, sample[:5000], output="run")
    run = psctl.train(JOB, [sample[:5000], sample[5000:7000]], output="run")
    assert [line["examples"] for line in run.metrics] == [5000, 2000]
    for other in ([sample[:4999], sample[5000:7000]], sample[5000:7000]):
        with pytest.raises(psctl.UsageError, match="restart"):
            psctl.train(JOB, other, output="run")


def test_metrics_and_evaluations_equal_those_of_the_command(sample):
    test = pandas.read_csv(TEST_FILE)
    run = psctl.train(JOB, sample, eval=test, output="run")
    printed = json.loads(command("eval", "run", TEST_FILE, "--json", "--slice-by", "site"))
    assert printed["auc"] > 0.7
    assert run.metrics[-1]["auc"] == pytest.approx(printed["auc"], abs=1e-6)
    for source, data in [(run, test), (psctl.load(run), test), (run, TEST_FILE)]:
        assert source.evaluate(data, slice_by=["site"]) | {"seconds": 0} == printed | {"seconds": 0}


def test_a_model_is_never_evaluated_as_another(sample):
    run = psctl.train(JOB, sample[:5000], output="run")
    of_run, of_export = psctl.load(run), psctl.load(run.export("model"))
    before = of_run.evaluate(TEST_FILE)["auc"]
    psctl.train(JOB, [sample[:5000], sample[5000:]], output="run").export("model")
    assert of_run.evaluate(TEST_FILE)["auc"] == before != run.evaluate(TEST_FILE)["auc"]
    with pytest.raises(psctl.Error, match="replaced since it was loaded"):
        of_export.evaluate(TEST_FILE)


def test_several_heads(sample):
    heads = [{"label": "clicked"}, {"label": "converted", "given": "clicked"}]
    model = psctl.load(psctl.train(JOB | {"data": {}, "heads": heads}, sample))
    assert model.outputs == ("clicked", "converted", "converted|clicked")
    assert_printed(model.predict(sample), "runs/job", TRAIN_FILE)
    assert list(model.evaluate(sample)) == ["clicked", "converted"]


def test_options_of_exports_and_loads(sample, exported, capsys):
    run = psctl.Run(Path(exported).with_name("run"))
    small = run.export("small", vectors="int8", eval=sample[:900])
    assert "on 900 rows" in capsys.readouterr().err
    assert_printed(psctl.load(small, map=True).predict(sample), small, TRAIN_FILE)
    model = psctl.load(exported, overrides={"data.missing": ["u4"]})
    assert not model.embeddings("user", ["u4"]).known[0]
    assert psctl.load(exported).embeddings("user", ["u4"]).known[0]


def test_any_number_of_threads_gives_the_same_scores(sample, exported):
    one, three = (psctl.load(exported, threads=threads) for threads in (1, 3))
    assert (one.predict(sample) == three.predict(sample)).all()
    assert one.evaluate(sample)["auc"] == three.evaluate(sample)["auc"]
    with pytest.raises(ValueError, match="^threads: expected"):
        psctl.load(exported, threads=0)


def test_errors_have_the_messages_of_the_command(sample, exported, capsys):
    with pytest.raises(psctl.UsageError, match=r'^train\.epocs: .*"epochs"'):
        psctl.train(JOB | {"train": {"epocs": 2}}, sample, output="run")
    assert not Path("run/frames").exists()
    with pytest.raises(ValueError, match="^train.epochs: a setting cannot be None"):
        psctl.train(JOB | {"train": {"epochs": None}}, sample)
    with pytest.raises(psctl.UsageError, match="--restat"):
        psctl.train(JOB, sample, restat=True)
    with pytest.raises(TypeError, match="not a ndarray"):
        psctl.train(JOB, np.zeros((2, 2)))
    with pytest.raises(psctl.Error, match="nowhere"):
        psctl.load("nowhere")

    bad = sample.astype({"price": object})
    bad.loc[41, "price"] = "dear"
    with pytest.raises(psctl.Error, match=r'\.parquet: row 42: column "price": "dear" is not a'):
        psctl.train(JOB, bad, output="bad")
    with pytest.raises(psctl.Error, match='^frame: row 42: column "price"'):
        psctl.load(exported).evaluate(bad)
    assert "dear" not in capsys.readouterr().err

    shutil.copytree(exported, "damaged")
    os.truncate("damaged/table-ids.0", 100)
    with pytest.raises(psctl.Error, match="table-ids.0"):
        psctl.load("damaged")


def test_unknown_ids_warn(sample, exported):
    with pytest.warns(psctl.DataWarning, match="site"):
        psctl.load(exported).predict(sample.assign(site="elsewhere"))


def test_threads_share_a_model_and_train_apart(sample, exported):
    model = psctl.load(exported)
    parts = [sample[first : first + 2500] for first in range(0, 20000, 2500)]
    alone = [model.predict(part) for part in parts]
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(psctl.train, JOB, sample, output=name) for name in "ab"]
        assert np.array_equal(list(pool.map(model.predict, parts * 3)), alone * 3)
    for run in runs:
        assert np.array_equal(scores_of(run.result()), scores_of(exported))


def test_a_server_gives_the_same_scores(sample, exported):
    # It outlives the thread that started it.
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(psctl.serve, exported, max_rows=100).result()
    body = f'{{"rows": {sample[:100].to_json(orient="records")}}}'.encode()
    with server:
        answer = json.load(urllib.request.urlopen(server.url + "/predict", body))
        with pytest.raises(psctl.Error, match="in use"):
            psctl.serve(exported, listen=server.url.removeprefix("http://"))
    assert answer["scores"] == pytest.approx(psctl.load(exported).predict(sample[:100]), rel=1e-6)
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(server.url + "/healthz")


def test_other_evaluation_rows_for_a_finished_run_are_refused(sample):
    job = psctl.init(sample[:3000], "clicked")
    for _ in range(2):
        psctl.train(job, sample[:3000], eval=sample[3000:4000], output="run")
    with pytest.raises(psctl.UsageError, match="the change of data.eval would have no effect"):
        psctl.train(job, sample[:3000], eval=sample[4000:5000], output="run")


def test_a_moved_run_is_reported_on_its_own_frames(sample):
    psctl.train(JOB, sample[:3000], eval=sample[3000:4000], output="run")
    command("report", "run", "--to", "before.html")
    os.mkdir("elsewhere")
    os.rename("run", "elsewhere/run")
    command("report", "elsewhere/run", "--to", "after.html")
    assert Path("after.html").read_text() == Path("before.html").read_text()


def test_the_own_types_of_pandas_and_polars_are_their_text(sample):
    rows = sample[["clicked", "ad"]][:3000].assign(
        band=pandas.qcut(sample.price[:3000], 4),
        month=pandas.period_range("2020-01", periods=6, freq="M").repeat(500),
    )
    job = JOB | {"features": [{"columns": ["ad", "band", "month"], "kind": "sparse"}]}
    model = psctl.load(psctl.train(job, rows, output="run"))
    rows.to_csv("rows.csv", index=False)
    assert_printed(model.predict(rows), "run", "rows.csv")
    assert model.embeddings("month", ["2020-01", 600]).known.tolist() == [True, False]
    wide = polars.read_csv("rows.csv").with_columns(big=polars.lit(7, polars.Int128))
    assert model.evaluate(wide)["auc"] == model.evaluate(rows)["auc"]
    assert (model.predict(wide) == model.predict(rows)).all()
    with pytest.raises(TypeError, match="not a Series"):
        model.predict(rows.iloc[0])


def test_init_takes_numbered_columns_and_a_few_measures_with_an_infinity(sample):
    measures = (sample.position[:3000] / 3).mask(sample.index[:3000] == 0, np.inf)
    rows = pandas.DataFrame({0: sample.clicked[:3000], 1: sample.ad[:3000], 2: measures})
    job = psctl.init(rows, 0)
    assert {"columns": ["2"], "kind": "dense"} in job["features"]
    assert psctl.train(job, rows, output="run").metrics
    with pytest.raises(TypeError, match="a column's name"):
        psctl.init(rows, rows[0])
