"""`faultsmith train`: fit, save and score one model."""

from faultsmith.training.fit import run

__all__ = ["run"]
