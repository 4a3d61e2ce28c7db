"""Find the class that a name stands for. Checkpoints hold short names for ours, so that code can move."""

import pkgutil
from typing import Any

from faultsmith.errors import InputError

CLASSES = {
    "job": {
        "generator": "diffusion.job:GeneratorJob",
        "diagnoser": "diagnosis.job:DiagnoserJob",
        "operation": "operation.job:OperationJob",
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


def is_outside(name: str | None) -> bool:
    """Whether a name is that of a user's own class, such as package.Net, and no short name."""
    return "." in (name or "")


def find_class(kind: str, name: str | None) -> Any:
    """Import the class that a short name stands for."""
    if name is None or name not in CLASSES[kind]:
        raise InputError(f"there is no {kind} called {name!r}; choose from {', '.join(CLASSES[kind])}")
    return pkgutil.resolve_name(f"faultsmith.{CLASSES[kind][name]}")


def own_class(name: str, base: type) -> Any:
    """Import a user's class, which runs its module. A name from a checkpoint must have passed `Checkpoint.model`."""
    try:
        found = pkgutil.resolve_name(":".join(name.rsplit(".", 1)))
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot import the network {name}: {error}. Install it, or put it on PYTHONPATH") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"the network {name} must be a subclass of {base.__name__}")
    return found
