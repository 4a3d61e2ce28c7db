"""Find the class that a short name stands for. Checkpoints hold such names, so that code can move."""

import pkgutil
from typing import Any

from faultsmith.errors import InputError

CLASSES = {
    "job": {
        "generator": "diffusion.job:GeneratorJob",
        "diagnoser": "diagnosis.job:DiagnoserJob",
        "monitor": "monitoring.job:MonitorJob",
        "absorber": "absorber.job:AbsorberJob",
        "surrogate": "flowsheet.job:SurrogateJob",
    },
    "absorber network": {
        "recurrent": "absorber.networks.neural_odes:Recurrent",
        "context": "absorber.networks.neural_odes:Context",
        "encoder_decoder": "absorber.networks.neural_odes:EncoderDecoder",
        "steady_state_guided": "absorber.networks.guided:SteadyStateGuided",
        "hybrid": "absorber.networks.hybrid:Hybrid",
    },
    "flowsheet network": {
        "mlp": "flowsheet.surrogates.tabular:MLP",
        "balanced": "flowsheet.surrogates.balanced:Balanced",
        "convolutions": "flowsheet.surrogates.convolutions:Convolutions",
        "procgnn": "flowsheet.surrogates.procgnn:ProcGNN",
    },
}


def find_class(kind: str, name: Any) -> Any:
    """Import the class. The name may come from a stranger's checkpoint, so only those listed here are found."""
    if str(name) not in CLASSES[kind]:
        raise InputError(f"there is no {kind} called {name!r}; choose from {', '.join(CLASSES[kind])}")
    return pkgutil.resolve_name(f"faultsmith.{CLASSES[kind][name]}")
