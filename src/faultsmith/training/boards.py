"""Where a training can be watched: W&B or TensorBoard."""

import importlib.util
import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from faultsmith.errors import InputError
from faultsmith.files import write_text
from faultsmith.settings.training import LoggerSettings, TrainCommand, WandbSettings

log = logging.getLogger(__name__)
# W&B would otherwise send the console's text, the command line, code, git's state and a description of the machine.
WITHHELD: dict[str, Any] = {"console": "off", "host": "", "save_code": False, "x_save_requirements": False}
WITHHELD |= dict.fromkeys(["disable_code", "disable_git", "x_disable_meta", "x_disable_stats"], True)
WITHHELD |= {"x_disable_machine_info": True, "sagemaker_disable": True}


class Board:
    """Shows nothing, as for logger=csv."""

    def log(self, values: Mapping[str, float], step: int) -> None:
        """Add one step's losses."""

    def conclude(self, metrics: Mapping[str, float], figures: list[Path]) -> None:
        """Add the final metrics, and the figures' PNG files."""

    def close(self, exit_code: int) -> None:
        """Flush what is left."""


class WandB(Board):
    """A W&B run. It never prompts, and a `private` job stays offline unless asked."""

    def __init__(self, settings: TrainCommand, folder: Path, private: bool) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_CACHE_DIR", str(folder / "wandb" / "cache"))
        import wandb

        options, by_environment = settings.logger.as_a(WandbSettings), os.environ.get("WANDB_MODE", "online")
        timeouts: dict[str, Any] = {"init_timeout": options.timeout, "finish_timeout": 3 * options.timeout}

        def start(mode: Any) -> Any:
            return wandb.init(
                mode=mode,
                dir=folder,
                id=os.environ.get("WANDB_RUN_ID") or _run_id(folder),  # wandb agent names its runs
                resume="allow",
                name=f"{settings.model.name}-{folder.name}",
                job_type=settings.model.name,
                config=settings.plain(),
                reinit="create_new",
                settings=wandb.Settings(silent=True, **timeouts, **WITHHELD),
                project=options.project,
                entity=options.entity,
                group=options.group,
            )

        if options.mode == "online" or (options.mode == "auto" and not private and by_environment == "online"):
            try:
                if wandb.login(prompt=False, verify=False):
                    self.run = start("online")
                    log.info("W&B: %s", self.run.url)
                    return
            except wandb.Error as error:
                log.warning("W&B cannot be reached: %s", error)
        self.run = start("disabled" if by_environment == "disabled" else "offline")
        if not self.run.disabled:
            why = ", since this training may hold your own plant or data" * (private and options.mode == "auto")
            log.info("W&B is offline%s. To upload: wandb sync %s", why, Path(self.run.dir).parent)

    def log(self, values: Mapping[str, float], step: int) -> None:
        self.run.log(values, step=step)

    def conclude(self, metrics: Mapping[str, float], figures: list[Path]) -> None:
        import wandb

        self.run.summary.update(dict(metrics))
        self.run.log({path.stem: wandb.Image(str(path)) for path in figures})

    def close(self, exit_code: int) -> None:
        self.run.finish(exit_code)


class TensorBoard(Board):
    """Event files under tensorboard/. Steps that a resumed training repeats replace the earlier ones."""

    def __init__(self, folder: Path, first_step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.writer = SummaryWriter(str(folder / "tensorboard" / _run_id(folder)), purge_step=first_step + 1)
        self.step = first_step

    def log(self, values: Mapping[str, float], step: int) -> None:
        self.step = step
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)

    def conclude(self, metrics: Mapping[str, float], figures: list[Path]) -> None:
        from matplotlib.image import imread

        self.log({f"final/{name}": value for name, value in metrics.items()}, self.step)
        for path in figures:
            self.writer.add_image(path.stem, imread(path), self.step, dataformats="HWC")

    def close(self, exit_code: int) -> None:
        self.writer.close()


def check_logger(options: LoggerSettings) -> None:
    """Refuse a logger that is not installed."""
    if options.name == "tensorboard" and not importlib.util.find_spec("tensorboard"):
        raise InputError("logger=tensorboard needs that package: pip install tensorboard")


@contextmanager
def open_board(settings: TrainCommand, folder: Path, private: bool, first_step: int = 0) -> Iterator[Board]:
    """Yield the board that `logger` names."""
    board, exit_code = Board(), 1
    if settings.logger.name == "wandb":
        board = WandB(settings, folder, private)
    elif settings.logger.name == "tensorboard":
        board = TensorBoard(folder, first_step)
    try:
        yield board
        exit_code = 0
    finally:
        board.close(exit_code)


def _run_id(folder: Path) -> str:
    """Return the id of the folder's job, which a resumed training finds again."""
    if not (file := folder / ".run").exists():
        write_text(file, uuid.uuid4().hex[:12])
    return file.read_text()
