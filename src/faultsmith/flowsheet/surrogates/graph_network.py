"""What ProcGNN and the graph baselines share: the encoders, the decoder and the heads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import Samples
from faultsmith.flowsheet.surrogates.direct import Direct
from faultsmith.flowsheet.surrogates.graph import FEEDS, SLOTS, STREAM_IDS, TOKENS, Graph, build_graph, operating_values
from faultsmith.flowsheet.surrogates.surrogate import Examples
from faultsmith.settings.models import GraphSettings, ProcGnnSettings

ROUNDING = 1e-5  # a value that varies by less than this share counts as fixed


def block(*sizes: int, dropout: float) -> nn.Sequential:
    """Return Linear, LayerNorm, GELU, dropout, Linear."""
    inputs, hidden, outputs = sizes
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )


def plain(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Return Linear, GELU, Linear."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class GraphNetwork(Direct):
    """The encoders, the decoder and the three heads. A subclass writes `propagate`.

    Tensors are (node or edge, sample, feature). Sizes are the published ones at a width of 384, and scale with it.
    """

    spec: GraphSettings
    centre: Tensor  # of the values: (token, slot), and a last row for the feeds' totals
    spread: Tensor
    frequency: Tensor  # (token, slot), in radians for each spread

    def __init__(self, spec: GraphSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width, dropout = spec.width, spec.dropout
        self.node_role, self.node_token = nn.Embedding(3, 32), nn.Embedding(len(TOKENS), 24)
        self.operating = plain((4 if spec.waves else 2) * len(SLOTS), 64, 64)
        self.node_encoder = block(120, width, width, dropout=dropout)
        self.edge_role, self.edge_id, self.structure = (
            nn.Embedding(3, 24),
            nn.Embedding(STREAM_IDS, 32),
            nn.Embedding(3, 16),
        )
        self.edge_encoder = block(72, width, width, dropout=dropout)
        self.feed_encoder = plain(2 * len(FEEDS), 32, 64)
        self.decoder = block(4 * width + 64, 2 * width, width, dropout=dropout).append(nn.LayerNorm(width))
        thin, wide = max(width // 4, 32), max(width // 3, 48)
        self.heads = nn.ModuleList([plain(width, thin, 2), plain(width, thin, 1), plain(width, wide, 7)])
        self.register_buffer("centre", torch.zeros(len(TOKENS) + 1, len(SLOTS)))
        self.register_buffer("spread", torch.zeros(len(TOKENS) + 1, len(SLOTS)))
        if spec.waves:
            self.register_buffer("frequency", torch.zeros(len(TOKENS), len(SLOTS)))
            # With torch's own first weights, the set-points would be 3 % of what a node holds.
            for layer, size in (
                (self.operating[0], 0.3),
                (self.feed_encoder[0], 0.5),
                (self.node_role, 0.3),
                (self.node_token, 0.3),
            ):
                nn.init.normal_(layer.get_parameter("weight"), std=size)
        self.graphs: dict[tuple, Graph] = {}

    def propagate(self, nodes: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        """Return the nodes, the edges, which have one sample, and each flowsheet's summary (sheet, sample, width)."""
        raise NotImplementedError

    def inputs(self, sheet: Flowsheet, points: np.ndarray) -> Examples:
        return operating_values(sheet, points, not isinstance(self.spec, ProcGnnSettings) or self.spec.ratios)

    def prepare(self, samples: Sequence[Samples]) -> list[Examples]:
        train = super().prepare(samples)
        graphs = [build_graph([sheet], torch.device("cpu")) for sheet in self.sheets]
        for token in (~self.spread.any(1)).nonzero().flatten().tolist():
            if token == len(TOKENS):
                values = nn.functional.pad(torch.cat([group[1][:, 0] for group in train]), (0, len(SLOTS) - len(FEEDS)))
            else:
                parts = zip(train, graphs, strict=True)
                units = [group[0][:, graph.node_token == token] for group, graph in parts]
                values = torch.cat([each.flatten(0, 1) for each in units])
            self.centre[token] = values.nanmean(0).nan_to_num()
            spread = (values - self.centre[token]).square().nanmean(0).sqrt()
            self.spread[token] = spread.maximum(1e-2 * self.centre[token].abs()).nan_to_num()
            if self.spec.waves and token < len(TOKENS):
                self.frequency[token] = (self.spec.waves * self.spread[token] / _own_spread(units)).nan_to_num()
        return train

    def _masked(self, values: Tensor, tokens: Tensor | slice) -> Tensor:
        """Return z-scores and their masks. A value of a kind that training never saw counts as none."""
        centre, spread = (part[tokens, None, : values.shape[2]] for part in (self.centre, self.spread))
        known = values.transpose(0, 1).isfinite() & (spread > 0)
        return torch.cat([((values.transpose(0, 1) - centre) / spread).where(known, 0), known], dim=2)

    def _described(self, values: Tensor, graph: Graph) -> Tensor:
        """Return the nodes' z-scores and masks and, with `waves`, a sine and a cosine of each.

        One cooler's range is a small part of all coolers' spread, so a z-score alone hardly shows its set-point move.
        """
        masked = self._masked(values, graph.node_token)
        if not self.spec.waves:
            return masked
        scores, known = masked.chunk(2, dim=2)
        phases = scores * self.frequency[graph.node_token, None]
        return torch.cat([masked, phases.sin(), phases.cos() * known], dim=2)

    def codes(self, sheets: Sequence[Flowsheet], *inputs: Tensor) -> Tensor:
        values, feeds = inputs
        if (key := (*sheets, values.device)) not in self.graphs:
            self.graphs[key] = build_graph(sheets, values.device)
        graph = self.graphs[key]
        fixed = torch.cat([self.node_role(graph.node_role), self.node_token(graph.node_token)], dim=1)
        nodes = joined(self.node_encoder, fixed[:, None], joined(self.operating, self._described(values, graph)))
        parts = [self.edge_role(graph.edge_role), self.edge_id(graph.edge_id), self.structure(graph.edge_role)]
        nodes, edges, summary = self.propagate(nodes, self.edge_encoder(torch.cat(parts, dim=1))[:, None], graph)
        whole = torch.cat([summary, self.feed_encoder(self._masked(feeds, slice(-1, None)))], dim=2)
        ends = (nodes.index_select(0, end) for end in (graph.source, graph.target))
        streams = joined(self.decoder, *ends, edges, whole.index_select(0, graph.node_sheet[graph.source]))
        state, flow, logits = (head(streams) for head in self.heads)
        # The softmax has a temperature of 0.5.
        return self.unscaled(torch.cat([state, flow, 2 * logits], dim=2)).transpose(0, 1)


def _own_spread(units: list[Tensor]) -> Tensor:
    """Return the geometric mean (slot,) of single units' spreads, from values (sample, unit, slot), or else NaN."""
    means = [each.double().mean(0) for each in units]
    spreads = torch.cat([(each - mean).square().mean(0).sqrt() for each, mean in zip(units, means, strict=True)])
    varied = spreads > ROUNDING * (1 + torch.cat(means).abs())
    return spreads.where(varied, torch.nan).log().nanmean(0).exp().float()


def joined(network: Any, *parts: Tensor) -> Tensor:
    """Apply layers to the concatenation of `parts`. A part that all samples share is multiplied once."""
    first, *rest = network
    rows, samples = len(parts[0]), max(part.shape[1] for part in parts)
    weights = first.weight.split([part.shape[2] for part in parts], dim=1) if len(parts) > 1 else [first.weight]
    x = first.bias
    for part, weight in sorted(zip(parts, weights, strict=True), key=lambda pair: pair[0].shape[1]):
        if x.ndim > 1 and len(x) < rows * part.shape[1]:
            x = x.repeat_interleave(part.shape[1], dim=0)
        x = torch.addmm(x, part.flatten(0, 1), weight.T)
    for layer in rest:
        x = layer(x)
    return x.view(rows, samples, x.shape[1])
