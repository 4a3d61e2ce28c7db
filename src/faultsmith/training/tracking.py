"""A training's log of losses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from faultsmith.records.writing import write_table
from faultsmith.training.boards import Board


class Tracker(Logger):
    """Logs to metrics.csv and to a board.

    Lightning's CSVLogger would delete the log of a training that resumes from `first_step`.
    """

    def __init__(self, folder: Path, first_step: int, board: Board) -> None:
        super().__init__()
        self.path, self.board = folder / "metrics.csv", board
        earlier = pd.read_csv(self.path).to_dict("records") if self.path.exists() else []
        self.rows: list[dict] = [row for row in earlier if row["step"] <= first_step]

    @property
    def name(self) -> str:
        return "faultsmith"

    @property
    def version(self) -> int:
        return 0

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Do nothing: W&B got the settings when it began."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = {name: float(value) for name, value in metrics.items() if name != "epoch"}
        done = (step or 0) + 1
        self.rows.append({"step": done, **values})
        self.board.log(values, done)

    def latest(self) -> dict[str, float]:
        """Return the last logged value of each loss and score."""
        return {name: value for row in self.rows for name, value in row.items() if pd.notna(value)}

    def write(self) -> None:
        """Write the CSV log, a row for each logged step."""
        if self.rows:
            write_table(self.path, [pd.DataFrame(self.rows).groupby("step", as_index=False).last()])
