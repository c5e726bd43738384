"""Reading users' data, and saving and loading runs."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from dpfast._data.table import as_table
from dpfast._io import archive


class Numbers:
    params = ([20, 10**6], ["float64", "float32", "int64"])
    param_names = ("rows", "dtype")

    def setup(self, rows: int, dtype: str) -> None:
        self.data = np.ones((rows, 8), dtype)

    def time_read(self, rows: int, dtype: str) -> None:
        as_table(self.data).numbers()

    def peakmem_read(self, rows: int, dtype: str) -> None:
        as_table(self.data).numbers()


class Categories:
    params = ("numpy", "pandas", "pandas-category", "polars")
    param_names = ("container",)

    def setup(self, container: str) -> None:
        words = np.random.default_rng(0).choice([f"level {index}" for index in range(20)], 10**6)
        make = {
            "numpy": np.array,
            "pandas": pd.Series,
            "pandas-category": lambda values: pd.Series(values, dtype="category"),
            "polars": pl.Series,
        }
        self.data = make[container](words)

    def time_encode(self, container: str) -> None:
        table = as_table(self.data)
        table.refuse_unusable_columns()
        table.codes(0, table.levels(0))


class SavedRun:
    """256 MB of labels, the most that a run keeps by default."""

    def setup(self) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "run.npz")
        self.tree = {"partitions": np.ones((4, 640, 100_000), np.int8)}
        archive.write(self.path, self.tree)

    def teardown(self) -> None:
        self.folder.cleanup()

    def time_write(self) -> None:
        archive.write(self.path, self.tree)

    def time_read(self) -> None:
        archive.read(self.path)
