"""Seeds. This imports no torch, which the flowsheet simulator does without."""

import hashlib


def derive_seed(seed: int, purpose: str) -> int:
    """Return a seed of its own for each purpose, which keeps test runs out of training."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:7])
