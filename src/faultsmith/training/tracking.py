"""Where a training's numbers and figures go: always a CSV log, and W&B unless it is switched off."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from faultsmith.config import Config
from faultsmith.records.writing import write_table

log = logging.getLogger(__name__)
# W&B would otherwise send the console's text, the command line, code, git's state and a description of the machine.
WITHHELD: dict[str, Any] = {"console": "off", "host": "", "save_code": False, "x_save_requirements": False}
WITHHELD |= dict.fromkeys(["disable_code", "disable_git", "x_disable_meta", "x_disable_stats"], True)
WITHHELD |= {"x_disable_machine_info": True, "sagemaker_disable": True}


class Tracker(Logger):
    """Logs to metrics.csv and to a W&B run, if given one.

    Lightning's CSVLogger would delete the log of a training that resumes from `first_step`.
    """

    def __init__(self, folder: Path, first_step: int, run: Any = None) -> None:
        super().__init__()
        self.path, self.run = folder / "metrics.csv", run
        earlier = pd.read_csv(self.path).to_dict("records") if self.path.exists() else []
        self.rows: list[dict] = [row for row in earlier if row["step"] <= first_step]

    @property
    def name(self) -> str:
        return "faultsmith"

    @property
    def version(self) -> int:
        return 0

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Do nothing: the run got its settings when it began."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = {name: value for name, value in metrics.items() if name != "epoch"}
        done = (step or 0) + 1
        self.rows.append({"step": done, **values})
        if self.run:
            self.run.log(values, step=done)

    def latest(self) -> dict[str, float]:
        """Return the last logged value of each loss and score."""
        return {name: value for row in self.rows for name, value in row.items() if pd.notna(value)}

    def write(self) -> None:
        """Write the CSV log, a row for each logged step."""
        if self.rows:
            write_table(self.path, [pd.DataFrame(self.rows).groupby("step", as_index=False).last()])

    def log_results(self, metrics: Mapping[str, float], figures: list[Path]) -> None:
        """Add the final metrics and figures to the W&B run."""
        if self.run:
            import wandb

            self.run.summary.update(dict(metrics))
            self.run.log({path.stem: wandb.Image(str(path)) for path in figures})


@contextmanager
def wandb_run(settings: Config, folder: Path, private: bool) -> Iterator[Any]:
    """Yield this job's W&B run, or None. It never prompts, and a `private` job stays offline unless asked."""
    options = settings["logger"]
    if options["name"] != "wandb":
        yield None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_CACHE_DIR", str(folder / "wandb" / "cache"))
    import wandb

    def start(mode: Any) -> Any:
        timeout = options["timeout"]
        return wandb.init(
            mode=mode,
            dir=folder,
            name=f"{settings['model']['name']}-{folder.name}",
            job_type=settings["model"]["name"],
            config=settings,
            reinit="create_new",
            settings=wandb.Settings(init_timeout=timeout, finish_timeout=3 * timeout, silent=True, **WITHHELD),
            **{key: options[key] for key in ("project", "entity", "group")},
        )

    run = None
    by_environment = os.environ.get("WANDB_MODE", "online")
    if options["mode"] == "online" or (options["mode"] == "auto" and not private and by_environment == "online"):
        try:
            if wandb.login(prompt=False, verify=False):
                run = start("online")
                log.info("W&B: %s", run.url)
        except wandb.Error as error:
            log.warning("W&B cannot be reached: %s", error)
    if run is None:
        run = start("disabled" if by_environment == "disabled" else "offline")
        if not run.disabled:
            log.info("W&B is offline. To upload: wandb sync %s", Path(run.dir).parent)
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        run.finish(exit_code)
