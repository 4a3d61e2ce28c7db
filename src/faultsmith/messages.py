"""Show the package's messages, which a library otherwise keeps to its logger."""

import logging


def show_messages() -> None:
    """Send them to standard error."""
    log = logging.getLogger("faultsmith")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
