"""A surrogate as a LightningModule."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from faultsmith.flowsheet.description.streams import Samples
from faultsmith.flowsheet.surrogates.surrogate import Examples, Surrogate, described_surrogate
from faultsmith.settings.models import SurrogateSettings
from faultsmith.training.checkpoints import SURROGATE, Checkpoint
from faultsmith.training.datamodule import SteppedData
from faultsmith.training.learner import Learner

VALIDATED = 64  # examples of each group


class SurrogateModule(Learner):
    """Trains on all of a surrogate's flowsheets in every step."""

    role = SURROGATE
    network: Surrogate
    spec: SurrogateSettings
    progress: Tensor  # a tensor, so that a recorded step follows it

    def __init__(self, network: Surrogate, seed: int = 0) -> None:
        super().__init__(network.spec, seed)
        self.network = network
        self.register_buffer("progress", torch.zeros(()), persistent=False)
        sheets = [sheet.spec for sheet in network.sheets]
        self.about = {"process": {"name": "flowsheet", "family": "flowsheet", "flowsheets": sheets, "table": {}}}

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "SurrogateModule":
        return cls(described_surrogate(checkpoint), seed)

    def serve(self, train: Sequence[Samples], validation: Sequence[Samples]) -> SteppedData:
        """Scale the network on each flowsheet's training samples, and return the batches."""
        self.about["coverage"] = [torch.from_numpy(np.stack([p.points.min(0), p.points.max(0)])[None]) for p in train]
        pool = Pool(self.network.prepare(train))
        checked = Pool(self.network.examples(validation)).draw(VALIDATED, torch.Generator().manual_seed(0))
        return SteppedData(
            lambda size, rng: pool.draw(-(-size // len(pool.sizes)), rng), checked, self.spec.batch_size, self.seed
        )

    def on_train_batch_start(self, batch: Examples, index: int) -> None:
        self.progress.fill_(self.global_step / self.last_step)
        super().on_train_batch_start(batch, index)

    def losses(self, *batch: Tensor) -> dict[str, Tensor]:
        return self.network.losses(batch, self.progress)

    def validation_step(self, batch: Examples) -> None:
        self.log("validation/loss", self.network.losses(batch, 0)["loss"], batch_size=1)


class Pool:
    """Groups of examples, laid out so that one gather draws from them all. A group may be listed several times."""

    def __init__(self, groups: list[Examples]) -> None:
        self.sizes = torch.tensor([len(group[0]) for group in groups])
        distinct = {id(group): group for group in groups}
        self.tables = []
        for index in range(len(groups[0])):
            parts = [group[index].flatten(0, 1) for group in distinct.values()]
            starts = dict(zip(distinct, accumulate(map(len, parts), initial=0), strict=False))
            # For each column of a batch: its group, its row for the first example, and the rows to the next.
            columns = [
                (number, starts[id(group)] + column, group[index].shape[1])
                for number, group in enumerate(groups)
                for column in range(group[index].shape[1])
            ]
            self.tables.append((torch.cat(parts), *torch.tensor(columns).T))

    def draw(self, count: int, rng: torch.Generator) -> Examples:
        """Return `count` examples of each group, joined along their second dimension."""
        picks = (torch.randint(2**40, (len(self.sizes), count), generator=rng) % self.sizes[:, None]).T
        return tuple(
            rows.index_select(0, (first + stride * picks[:, group]).flatten()).unflatten(0, (count, -1))
            for rows, group, first, stride in self.tables
        )
