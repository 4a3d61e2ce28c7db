"""ProcGNN: two-way, flow-aware attention over a flowsheet's units. Each part can be switched off for an ablation."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.surrogates.graph import Graph
from faultsmith.flowsheet.surrogates.graph_network import GraphNetwork, block, joined, plain
from faultsmith.settings.models import ProcGnnSettings

READINGS = 3  # Set2Set's steps
CARRIED = (0.7, 0.3)  # the first shares of the forward and the backward update that go round the fusion


class Direction(nn.Module):
    """Messages along the streams, or against them."""

    def __init__(self, spec: ProcGnnSettings) -> None:
        super().__init__()
        width, hidden, dropout, self.shortcuts = spec.width, spec.hidden, spec.dropout, spec.shortcuts
        self.message = block(2 * width, hidden, width, dropout=dropout)
        self.score = plain(3 * width, hidden // 2, 1) if spec.attention else None
        self.difference = block(width, hidden, width, dropout=dropout) if spec.differential else None
        self.update = block(2 * width, hidden, width, dropout=dropout)

    def forward(self, nodes: Tensor, edges: Tensor, senders: Tensor, receivers: Tensor, graph: Graph) -> Tensor:
        """`senders` and `receivers` index the nodes at each edge's ends."""
        sent = nodes.index_select(0, senders)
        messages = joined(self.message, sent, edges)
        messages = messages + sent if self.shortcuts else messages
        if self.score:
            # Whichever way messages go, the streams that leave one unit compete. An only outlet needs no score.
            ends = (nodes.index_select(0, end[graph.branches]) for end in (senders, receivers))
            scores = joined(self.score, *ends, edges.index_select(0, graph.branches)).float()
            messages = messages * shares(scores, graph.rivals)
        gathered = messages.new_zeros(nodes.shape).index_add_(0, receivers, messages)
        update = joined(self.update, gathered, joined(self.difference, gathered - nodes) if self.difference else nodes)
        return update + gathered if self.shortcuts else update


def shares(scores: Tensor, rivals: Tensor) -> Tensor:
    """Return the softmax (stream, sample, 1) over each unit's outlets of the branches' scores (branch, sample, 1)."""
    alone = scores.new_zeros(1, *scores.shape[1:])
    table = torch.cat([alone - torch.inf, alone, scores]).index_select(0, rivals.flatten())
    return table.unflatten(0, rivals.shape).softmax(0)[0]


class Set2Set(nn.Module):
    """An LSTM reads each flowsheet's nodes several times, by attention. Vinyals et al., arXiv 1511.06391."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2 * width, width)

    def forward(self, nodes: Tensor, members: Tensor) -> Tensor:
        """Return the last query and reading (sheet, sample, 2 width). `members` is (sheet, node)."""
        nodes, barred = nodes.transpose(0, 1), members.to(nodes.dtype).log()
        samples, _, width = nodes.shape
        on_input, on_state, input_bias, state_bias = self.lstm.parameters()
        query = memory = reading = nodes.new_zeros(samples * len(members), width)
        for _ in range(READINGS):
            # For a single cell this is several times quicker than the layer's own call.
            gates = linear(torch.cat([query, reading], 1), on_input, input_bias) + linear(query, on_state, state_bias)
            admit, keep, new, show = gates.chunk(4, 1)
            memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
            query = show.sigmoid() * memory.tanh()
            attention = torch.baddbmm(barred, query.view(samples, -1, width), nodes.mT).softmax(2)
            reading = (attention @ nodes).flatten(0, 1)
        return torch.cat([query, reading], 1).view(samples, len(members), -1).transpose(0, 1)


class ProcGNN(GraphNetwork):
    """See docs/flowsheets.md for where it differs from the published model."""

    spec: ProcGnnSettings

    def __init__(self, spec: ProcGnnSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width, ways = spec.width, 1 + spec.two_way
        self.directions: Any = nn.ModuleList(
            nn.ModuleList(Direction(spec) for _ in range(ways)) for _ in range(spec.layers)
        )
        self.fusions: Any = nn.ModuleList(
            block(ways * width, spec.hidden, width, dropout=spec.dropout) for _ in self.directions
        )
        if spec.shortcuts:
            self.carried = nn.Parameter(torch.tensor(CARRIED[:ways]).repeat_interleave(width).repeat(spec.layers))
            # The network starts by passing states along the streams, nearly unchanged.
            passing = [each for way in chain(*self.directions) for each in (way.message, way.update)]
            for *_, last in (*passing, *self.fusions):
                last.weight.data *= 0.05
                nn.init.zeros_(last.bias)
        if spec.set2set:
            self.readout, self.summary = Set2Set(width), nn.Linear(2 * width, width)
        if spec.gate:
            self.side, self.exchange = nn.Embedding(2, 16), plain(2 * width + 16, 2 * width // 3, width)
            self.gate, self.gate_norm = nn.Parameter(torch.tensor(0.05).logit()), nn.LayerNorm(width)

    def propagate(self, nodes: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        start, ways = 0.05 * nodes, [(graph.source, graph.target), (graph.target, graph.source)]
        for layer, (directions, fusion) in enumerate(zip(self.directions, self.fusions, strict=True)):
            updates = [direction(nodes, edges, *ends, graph) for direction, ends in zip(directions, ways, strict=False)]
            fused = joined(fusion, *updates)
            if self.spec.shortcuts:
                carried = self.carried.view(self.spec.layers, len(updates), -1)[layer]
                for update, share in zip(updates, carried, strict=True):
                    fused = fused + share * update
            nodes = start.add(nodes + fused, alpha=0.5) if self.spec.residual else fused
        if self.spec.gate:
            own, facing, side = graph.pairs
            exchanged = joined(
                self.exchange, *(edges.index_select(0, end) for end in (own, facing)), self.side(side)[:, None]
            )
            edges = self.gate_norm(edges.index_add(0, own, (self.gate.sigmoid() * exchanged).to(edges)))
        with torch.autocast(nodes.device.type, enabled=False):
            if self.spec.set2set:
                return nodes, edges, self.summary(self.readout(nodes.float(), graph.members))
            means = graph.members / graph.members.sum(1, keepdim=True)
            return nodes, edges, torch.tensordot(means, nodes.float(), 1)
