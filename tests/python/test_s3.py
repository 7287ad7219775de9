import sys
from pathlib import Path

import psctl
import pyarrow.fs
import pytest

sys.path.append(str(Path(__file__).parents[1] / "s3"))
import store  # noqa: E402

MINIO = Path(__file__).parents[2] / "build/minio/bin/minio"


@pytest.mark.skipif(not MINIO.exists(), reason="MinIO is missing")
def test_a_model_is_exported_to_s3_and_loaded_beside_pyarrows_own_client(
    sample, tmp_path, monkeypatch, request
):
    server = store.Store(MINIO, tmp_path / "store")
    request.addfinalizer(server.kill)
    for name, value in store.sdk_environment(server.endpoint).items():
        monkeypatch.setenv(name, value)
    objects = pyarrow.fs.S3FileSystem(endpoint_override=server.endpoint, allow_bucket_creation=True)
    objects.create_dir("bucket")
    sample.to_parquet("bucket/rows.parquet", filesystem=objects)

    job = psctl.init("s3://bucket/rows.parquet", label="clicked")
    run = psctl.train(job, output="run")
    run.export("s3://bucket/model")
    model = psctl.load("s3://bucket/model", map=True)
    assert (model.predict(sample) == psctl.load(run).predict(sample)).all()
    assert model.evaluate("s3://bucket/rows.parquet")["auc"] == run.evaluate(sample)["auc"]
    copy = Path(model.path)
    del model
    assert not copy.exists()
    with pytest.raises(psctl.Error, match="s3://bucket/other"):
        psctl.load("s3://bucket/other")
