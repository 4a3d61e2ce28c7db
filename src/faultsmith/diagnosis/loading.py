"""Build diagnosers from their settings or their checkpoints."""

from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diagnosis.start_up_gru import StartUpGRU
from faultsmith.diagnosis.window_gru import WindowGRU
from faultsmith.plants.process import Process
from faultsmith.plugins import own_class
from faultsmith.settings.models import DiagnoserSettings
from faultsmith.training.checkpoints import Checkpoint


def build_diagnoser(process: Process, spec: DiagnoserSettings) -> Diagnoser:
    """Build an untrained diagnoser."""
    if spec.network:
        return own_class(spec.network, Diagnoser)(process, spec)
    return (WindowGRU if spec.anywhere else StartUpGRU)(process, spec)


def open_diagnoser(checkpoint: Checkpoint) -> Diagnoser:
    """Build a checkpoint's diagnoser."""
    return checkpoint.fill(build_diagnoser(checkpoint.process, checkpoint.model.as_a(DiagnoserSettings)))
