"""A network of each kind, written as a user would, against the interfaces in docs/training.md."""

import torch
from torch import nn

from faultsmith.modules import Diagnoser, Direct, Ensemble


class Backbone(nn.Module):
    def __init__(self, process, spec):
        super().__init__()
        channels, width = len(process.channels), spec.options["width"]
        self.read = nn.GRU(channels + len(process.conditions) + 2, width, batch_first=True)
        self.write = nn.Linear(width, channels)

    def forward(self, x, conditions, time, stage):
        context = torch.cat([conditions, time[:, None], torch.full_like(time[:, None], stage)], dim=1)
        return self.write(self.read(torch.cat([x, context[:, None].expand(-1, x.shape[1], -1)], dim=2))[0])


class Judge(Diagnoser):
    def __init__(self, process, spec):
        super().__init__(process, spec)
        self.sizes = [4, 1 + len(process.conditions), 1 + len(process.conditions)]
        self.read = nn.LSTM(len(self.names), spec.width, batch_first=True)
        self.head = nn.Linear(spec.width, sum(self.sizes))

    def forward(self, readings, first, rows):
        states = self.read((readings - self.mean) / self.std)[0]
        return self.conclude(*self.head(states[:, rows]).split(self.sizes, dim=2))


class Lines(Ensemble):
    def __init__(self, column, spec, members):
        super().__init__(column, spec, members)
        self.slopes = nn.Parameter(torch.zeros(len(column.times), members, 2, 4))

    def standardised(self, inputs):
        return self.slopes @ inputs


class Plane(Direct):
    transfers = False

    def __init__(self, spec, sheets):
        super().__init__(spec, sheets)
        (sheet,) = sheets
        self.layer = nn.Linear(len(sheet.set_points), 10 * len(sheet.streams))

    def inputs(self, sheet, points):
        return (torch.from_numpy(sheet.places(points)).float(),)

    def codes(self, sheets, places):
        return self.unscaled(self.layer(places).unflatten(1, (-1, 10)))
