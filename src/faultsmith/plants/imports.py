"""Let a user's Python file import the modules beside it, as they are now."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


@contextmanager
def fresh_imports(folder: Path) -> Iterator[None]:
    """Import from `folder` anew. In a notebook, Python would keep an edited module, or another plant's of that name."""
    earlier, no_bytecode = _take_modules(folder), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # a .pyc misses an edit that keeps the file's size within one second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        _take_modules(folder)
        sys.modules.update(earlier)
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = no_bytecode


def _take_modules(folder: Path) -> dict[str, ModuleType]:
    """Remove from Python's cache the modules and packages that lie in `folder`, and return them."""
    own = set()
    for path in folder.iterdir():
        module = sys.modules.get(path.stem) if path.suffix in (".py", "") and path.stem != "faultsmith" else None
        places = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
        if module and path.resolve() in [Path(place).resolve() for place in places if place]:
            own.add(path.stem)
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in own}
