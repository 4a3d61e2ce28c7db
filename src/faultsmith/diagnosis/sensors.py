"""Faulty sensors: readings spoiled on purpose, from which a diagnoser learns to tell them from faults of the plant."""

from collections.abc import Sequence

import torch
from torch import Tensor

KINDS = ("frozen", "swapped", "wrongly scaled")
SWAPPED = KINDS.index("swapped")
SHARES = (0.35, 0.15, 0.5)  # of the kinds in training: a wrong scale is the hardest to tell
SOUND = 0.7  # the probability that all sensors are sound, below which a verdict is marked
UNSTATED_NOISE = 0.005  # of a channel's standard deviation, taken for a sensor whose noise is not given
FROM_THE_START = 0.6  # share of the faults that are there at a window's first row
UNLIKELY_SWAP = 0.1  # weight of a swap between channels whose spans do not meet, which needs no learning
EVIDENT_ROWS = 4  # that must be well off before a fault can be told


def sensor_noise(stated: Tensor, std: Tensor) -> Tensor:
    """Return the noise (channel,) to be prepared for. No real sensor has none."""
    return torch.where(stated > 0, stated, UNSTATED_NOISE * std).to(std)


def spoil(readings: Tensor, noise: Tensor, span: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """Give each run of `readings` (run, time, channel) one faulty sensor, or swap two.

    Sound readings have the `noise` and `std` (channel,), and lie in `span` (2, channel). Return the spoiled ones, and
    the probabilities (run, time, 1 + kind * channel) to be found by each row: first, that all are sound.
    """
    (count, rows, channels), device = readings.shape, readings.device
    run, (low, high), itself = torch.arange(count, device=device), span, torch.eye(channels, device=device)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, device=device)

    place, channel = uniform(), (channels * uniform()).long()
    kind = (place > SHARES[0]).long() + (place > 1 - SHARES[2])
    onset = (rows * uniform()).long() * (uniform() > FROM_THE_START)
    meet = torch.where((low[:, None] < high) & (high[:, None] > low), 1, UNLIKELY_SWAP) * (1 - itself)
    partner = torch.where(kind == SWAPPED, (meet[channel] / -uniform(channels).log()).argmax(1), channel)

    # A sensor freezes where it stands or on another day, and its wiring may still pick up noise.
    stuck = torch.where(uniform(1) < 0.7, readings[run, onset], readings[:, rows // 2].roll(1, 0))
    frozen = stuck[:, None] + (uniform(1, 1) < 0.2) * noise * torch.randn_like(readings)
    swapped = torch.where(itself[channel, None] > 0, readings[run, :, partner, None], readings[run, :, channel, None])
    error = (2 * (uniform(1, 1) < 0.5) - 1) * 0.04 * 15 ** uniform(1, 1)
    scaled = torch.where(uniform(1, 1) < 0.7, readings * error.exp(), readings + error * (high - low))

    culprits = torch.maximum(itself[channel], itself[partner])
    active = (torch.arange(rows, device=device) >= onset[:, None])[..., None] & (culprits[:, None] > 0)
    spoiled = torch.where(active, torch.stack([frozen, swapped, scaled])[kind, run], readings)
    well_off = (spoiled - readings).abs() > torch.maximum(4 * noise, 0.05 * std)
    evident = (well_off.any(2).cumsum(1) >= EVIDENT_ROWS)[..., None].float()
    fault = torch.eye(len(KINDS), device=device)[kind, :, None] * (culprits / culprits.sum(1, keepdim=True))[:, None]
    return spoiled, torch.cat([1 - evident, evident * fault.flatten(1)[:, None]], dim=2)


def is_suspect(logits: Tensor) -> Tensor:
    """Mark the verdicts whose sensors' `logits` (..., 1 + fault) leave real doubt that all are sound."""
    return logits.softmax(-1)[..., 0] < SOUND


def name_fault(logits: Tensor, names: Sequence[str]) -> str:
    """Say what the likeliest fault in `logits` (1 + kind * channel,) is."""
    chances = logits[1:].softmax(0).view(len(KINDS), -1)
    kind = int(chances.sum(1).argmax())
    culprits = [
        names[index] for index in sorted(chances[kind].argsort(descending=True)[: 1 + (kind == SWAPPED)].tolist())
    ]
    return f"{' and '.join(culprits)} {'look' if kind == SWAPPED else 'looks'} {KINDS[kind]}"
