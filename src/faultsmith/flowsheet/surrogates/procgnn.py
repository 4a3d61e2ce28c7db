"""ProcGNN: two-way, flow-aware attention over a flowsheet's units. Each part can be switched off for an ablation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.extra import library
from faultsmith.flowsheet.surrogates.graph import Graph
from faultsmith.flowsheet.surrogates.graph_network import GraphNetwork, block, joined, plain
from faultsmith.settings.models import ProcGnnSettings

geometric = library("torch_geometric")


class Direction(nn.Module):
    """Messages along the streams, or against them."""

    def __init__(self, spec: ProcGnnSettings) -> None:
        super().__init__()
        width, dropout = spec.width, spec.dropout
        hidden = 4 * width // 3
        self.message = block(2 * width, hidden, width, dropout=dropout)
        self.score = plain(3 * width, 2 * width // 3, 1) if spec.attention else None
        self.difference = block(width, hidden, width, dropout=dropout) if spec.differential else None
        self.update = block(2 * width, hidden, width, dropout=dropout)

    def forward(
        self, nodes: Tensor, edges: Tensor, senders: Tensor, receivers: Tensor, to: Tensor, source: Tensor
    ) -> Tensor:
        """`senders` and `receivers` are the nodes at each edge's ends, and `to` indexes the latter."""
        messages = joined(self.message, senders, edges)
        if self.score:
            # Whichever way messages go, the streams that leave one unit compete.
            scores = joined(self.score, senders, receivers, edges).float()
            messages = messages * geometric.utils.softmax(scores, source, num_nodes=len(nodes))
        gathered = messages.new_zeros(nodes.shape).index_add(0, to, messages)
        return joined(self.update, gathered, self.difference(gathered - nodes) if self.difference else nodes)


class ProcGNN(GraphNetwork):
    """See docs/flowsheets.md for where it differs from the published model."""

    spec: ProcGnnSettings

    def __init__(self, spec: ProcGnnSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width, ways = spec.width, 1 + spec.two_way
        self.directions: Any = nn.ModuleList(
            nn.ModuleList(Direction(spec) for _ in range(ways)) for _ in range(spec.layers)
        )
        self.fusions = nn.ModuleList(
            block(ways * width, 4 * width // 3, width, dropout=spec.dropout) for _ in self.directions
        )
        if spec.set2set:
            self.readout, self.summary = geometric.nn.aggr.Set2Set(width, 3), nn.Linear(2 * width, width)
        if spec.gate:
            self.side, self.exchange = nn.Embedding(2, 16), plain(2 * width + 16, 2 * width // 3, width)
            self.gate, self.gate_norm = nn.Parameter(torch.tensor(0.05).logit()), nn.LayerNorm(width)

    def propagate(self, nodes: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        first = nodes
        for directions, fusion in zip(self.directions, self.fusions, strict=True):
            sources, targets = nodes.index_select(0, graph.source), nodes.index_select(0, graph.target)
            ways = zip(directions, [(sources, targets, graph.target), (targets, sources, graph.source)], strict=False)
            fused = joined(fusion, *(direction(nodes, edges, *ends, graph.source) for direction, ends in ways))
            nodes = 0.5 * nodes + 0.5 * fused + 0.05 * first if self.spec.residual else fused
        if self.spec.gate:
            own, facing, side = graph.pairs
            exchanged = joined(self.exchange, edges[own], edges[facing], self.side(side)[:, None])
            edges = self.gate_norm(edges.index_add(0, own, (self.gate.sigmoid() * exchanged).to(edges)))
        if not self.spec.set2set:
            return nodes, edges, geometric.utils.scatter(nodes, graph.node_sheet, dim_size=graph.sheets, reduce="mean")
        count = nodes.shape[1]
        members = (graph.node_sheet[:, None] * count + torch.arange(count, device=nodes.device)).flatten()
        with torch.autocast(nodes.device.type, enabled=False):  # its LSTM has no half precision on most CPUs
            pooled = self.readout(nodes.flatten(0, 1).float(), members, dim_size=graph.sheets * count)
        return nodes, edges, self.summary(pooled).unflatten(0, (-1, count))
