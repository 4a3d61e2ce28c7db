"""The graph baselines: GCN, GIN or GAT layers between the same encoders and heads as ProcGNN's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.extra import library
from faultsmith.flowsheet.surrogates.graph import Graph
from faultsmith.flowsheet.surrogates.graph_network import GraphNetwork, plain
from faultsmith.settings.models import ConvolutionSettings

geometric = library("torch_geometric")
HEADS = 4


class Convolutions(GraphNetwork):
    """Streams carry messages both ways. Each layer is normalised and has a skip connection."""

    spec: ConvolutionSettings

    def __init__(self, spec: ConvolutionSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width = spec.width
        make = {
            "gcn": lambda: geometric.nn.GCNConv(width, width, add_self_loops=False, normalize=True),
            "gin": lambda: geometric.nn.GINConv(plain(width, width, width), train_eps=True),
            "gat": lambda: geometric.nn.GATConv(width, width // HEADS, HEADS, add_self_loops=False),
        }[spec.convolution]
        self.layers = nn.ModuleList(make() for _ in range(spec.layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(spec.layers + 1))

    def propagate(self, nodes: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        count, joints = nodes.shape[1], torch.stack([graph.source, graph.target])
        # The layers would add the loops from each node to itself with a copy to the host. GIN has its own term.
        loops = torch.arange(len(nodes) * (self.spec.convolution != "gin"), device=nodes.device).expand(2, -1)
        joints = torch.cat([joints, joints.flip(0), loops], dim=1)
        joints = (joints[..., None] * count + torch.arange(count, device=nodes.device)).flatten(1)
        flat = nodes.flatten(0, 1)
        for layer, norm in zip(self.layers, self.norms, strict=False):
            flat = flat + nn.functional.gelu(layer(norm(flat), joints))
        nodes = flat.unflatten(0, (-1, count))
        return (
            nodes,
            edges,
            self.norms[-1](geometric.utils.scatter(nodes, graph.node_sheet, dim_size=len(graph.members))),
        )
