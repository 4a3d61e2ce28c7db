"""The failures that faultsmith explains. The command line prints them without a traceback."""


class FaultsmithError(Exception):
    """A job cannot go on, for the reason in the message."""


class InputError(FaultsmithError, ValueError):
    """A setting, table or checkpoint cannot be used."""


class NumericalError(FaultsmithError, ArithmeticError):
    """A solve, a loss or a sample did not give finite, acceptable numbers."""
