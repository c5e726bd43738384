import os
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def reference():
    """Read a public data set by name, or skip where the folder is absent."""
    folder = Path(os.environ.get("DPFAST_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def read(name):
        if not folder.is_dir():
            pytest.skip("the public data sets are absent: set DPFAST_REFERENCE_DATA to their folder")
        return pd.read_csv(folder / f"{name}.csv")

    return read
