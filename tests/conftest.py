import os
import signal
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session", autouse=True)
def hear_ctrl_c():
    """A background job starts with SIGINT ignored, and a test that sends it would wait for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference():
    """Read a public data set by name, or skip where the folder is absent."""
    folder = Path(os.environ.get("DPFAST_REFERENCE_DATA", Path(__file__).parents[2] / "shared" / "data"))

    def read(name):
        if not folder.is_dir():
            pytest.skip("the public data sets are absent: set DPFAST_REFERENCE_DATA to their folder")
        return pd.read_csv(folder / f"{name}.csv")

    return read
