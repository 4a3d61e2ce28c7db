"""A surrogate as a LightningModule."""

from collections.abc import Sequence

import torch
from torch import Tensor

from faultsmith.data.datamodule import SteppedData
from faultsmith.flowsheet.streams import Samples
from faultsmith.flowsheet.surrogate import Examples, Surrogate
from faultsmith.learning.module import Learner

VALIDATED = 64  # examples of each group


class SurrogateModule(Learner):
    """Trains on all of a surrogate's flowsheets in every step."""

    network: Surrogate

    def __init__(self, network: Surrogate, seed: int) -> None:
        super().__init__(network.spec, seed)
        self.network = network

    def serve(self, train: Sequence[Samples], validation: Sequence[Samples]) -> SteppedData:
        """Scale the network on each flowsheet's training samples, and return the batches."""
        groups = self.network.prepare(train)
        checked = _draw(self.network.examples(validation), VALIDATED, torch.Generator().manual_seed(0))
        return SteppedData(
            lambda size, rng: _draw(groups, -(-size // len(groups)), rng), checked, self.spec["batch_size"], self.seed
        )

    def losses(self, *batch: Tensor) -> dict[str, Tensor]:
        return self.network.losses(batch, self.global_step / self.trainer.max_steps)

    def validation_step(self, batch: Examples) -> None:
        self.log("validation/loss", self.network.losses(batch, 0)["loss"], batch_size=1)


def _draw(groups: list[Examples], count: int, rng: torch.Generator) -> Examples:
    picks = torch.randint(2**40, (len(groups), count), generator=rng) % torch.tensor(
        [[len(group[0])] for group in groups]
    )
    drawn = [[part.index_select(0, pick) for part in group] for group, pick in zip(groups, picks, strict=True)]
    return tuple(torch.cat(parts, dim=1) for parts in zip(*drawn, strict=True))
