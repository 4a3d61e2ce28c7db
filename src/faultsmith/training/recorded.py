"""Record a training step as a CUDA graph.

Our networks are small, so a GPU would spend a step waiting for Python to launch its thousand kernels one by one.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from lightning.pytorch import Trainer
from torch import Tensor, nn

log = logging.getLogger(__name__)
Losses = Callable[..., dict[str, Tensor]]


class RecordedStep:
    """Gives what `losses` and a backward pass would. Random numbers follow the GPU's seed."""

    def __init__(self, losses: Losses, module: nn.Module, batch: Sequence[Tensor]) -> None:
        self.losses, self.weights, self.batch = losses, list(module.parameters()), [part.clone() for part in batch]
        buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]  # which a step may update
        self.form = self._form(batch)
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(stream):
                self._work()  # lets libraries set themselves up, and constants reach the GPU
                with _refusing_to_wait():
                    self._work()
            with torch.cuda.graph(self.graph, stream=stream):
                self.terms = self._work()
            self.gradients = [weight.grad for weight in self.weights]
        finally:
            torch.cuda.synchronize()
            self._give([None] * len(self.weights))
            for buffer, before in buffers:
                buffer.copy_(before)

    def __call__(self, *batch: Tensor) -> dict[str, Tensor]:
        """Return the terms of the loss, detached. The next call overwrites them."""
        if self._form(batch) != self.form:  # a loader's short last batch, or weights that a callback froze
            return self.losses(*batch)
        for place, part in zip(self.batch, batch, strict=True):
            place.copy_(part)
        self.graph.replay()
        return self.terms

    def backward(self) -> None:
        """Give the weights the gradients of the last call."""
        self._give(self.gradients)

    def _form(self, batch: Sequence[Tensor]) -> list[object]:
        return [*(part.shape for part in batch), *(weight.requires_grad for weight in self.weights)]

    def _work(self) -> dict[str, Tensor]:
        self._give([None] * len(self.weights))
        terms = self.losses(*self.batch)
        terms["loss"].backward()
        return {name: term.detach() for name, term in terms.items()}

    def _give(self, gradients: Sequence[Tensor | None]) -> None:
        for weight, gradient in zip(self.weights, gradients, strict=True):
            weight.grad = gradient


def record_step(trainer: Trainer, losses: Losses, batch: Sequence[Tensor]) -> RecordedStep | None:
    """Record the step, unless a recording could differ from it.

    A graph runs no Python. So it knows nothing of other ranks, of scaled or summed gradients, of hooks, or of what a
    user's own network does besides computing.
    """
    module = trainer.lightning_module
    plain = trainer.world_size == trainer.accumulate_grad_batches == 1 and trainer.precision == "32-true"
    if module.device.type != "cuda" or not plain or not all(map(_is_known, module.modules())):
        return None
    try:
        return RecordedStep(losses, module, batch)
    except RuntimeError as error:
        if "synchronizing CUDA operation" not in str(error):
            raise
        log.info("Part of this model's step runs on the CPU, so the GPU gains little")
        return None


def _is_known(module: nn.Module) -> bool:
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module).__module__.startswith(("torch.", "faultsmith.")) and not hooked


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    earlier = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(earlier)
