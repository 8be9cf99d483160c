"""A directory of Parquet files is one table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vartree import load, read_table


@pytest.mark.parametrize("source", ["sales", "sales/**/*.parquet"])
@pytest.mark.slow
def test_partition_keys_are_columns(vartree, source):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(300), "year": rng.choice([2023, 2024], 300)})
    frame["region"] = rng.choice(["NA", "S/W", None], 300)
    frame["y"] = frame["year"] % 2 + 2 * (frame["region"] == "NA") + 4 * frame["region"].isna()
    frame.to_parquet("sales", partition_cols=["region", "year"])
    Path("sales/_SUCCESS").touch()
    vartree("fit", source, "--target", "y", "-o", "m.json")
    assert load("m.json").predict(frame).tolist() == frame["y"].tolist()

    vartree("predict", "m.json", "sales", "-o", "out.parquet")
    output = pd.read_parquet("out.parquet")
    assert len(output) == 300
    assert output["prediction"].tolist() == output["y"].tolist()

    actual = read_table("sales").to_pandas().sort_values("x", ignore_index=True)[list(frame)]
    pd.testing.assert_frame_equal(actual, frame.sort_values("x", ignore_index=True))
    data_file = next(Path("sales").rglob("*.parquet"))
    assert "is an input" in vartree("predict", "m.json", "sales", "-o", data_file, status=1).err
