"""Find the class that a setting names, so that a new model or process needs no entry in a list."""

import importlib
import re
from typing import Any

from faultsmith.errors import InputError


def find_class(package: str, name: Any, base: type) -> Any:
    """Return the subclass of `base` that `name`, as in "module.Class", stands for in one of our packages.

    The name may come from a stranger's checkpoint, so nothing outside `package` is imported.
    """
    parts = re.fullmatch(r"([a-z]\w*(?:\.[a-z]\w*)*)\.([A-Z]\w*)", str(name))
    found = None
    if parts:
        module = f"faultsmith.{package}.{parts[1]}"
        try:
            found = getattr(importlib.import_module(module), parts[2], None)
        except ModuleNotFoundError as error:
            if not module.startswith(str(error.name)):
                raise
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"faultsmith.{package} has no {base.__name__} called {name!r}")
    return found
