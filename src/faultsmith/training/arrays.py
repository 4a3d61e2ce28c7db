"""Read torch's archive into NumPy, for commands that would spend longer importing torch than working."""

import pickle
import zipfile
from collections import OrderedDict
from typing import Any

import numpy as np

TYPES = {"Double": "<f8", "Float": "<f4", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Byte": "u1", "Bool": "?"}


def read_arrays(archive: zipfile.ZipFile) -> Any:
    """Return the content. Only dictionaries and arrays are built, so no code of the file's runs."""
    root = archive.namelist()[0].split("/")[0]
    known = {("torch", f"{name}Storage"): code for name, code in TYPES.items()}
    known |= {("collections", "OrderedDict"): OrderedDict, ("torch._utils", "_rebuild_tensor_v2"): _Tensor()}  # type: ignore[dict-item]

    class Reader(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return known[module, name]

        def persistent_load(self, storage: Any) -> np.ndarray:
            return np.frombuffer(archive.read(f"{root}/data/{storage[2]}"), _plain(storage[1]))

    with archive.open(f"{root}/data.pkl") as file:
        return Reader(file).load()


def _plain(code: str) -> str:
    """An array of objects would turn bytes into pointers."""
    if code not in TYPES.values():
        raise pickle.UnpicklingError(code)
    return code


class _Tensor:
    __slots__ = ()

    def __call__(
        self, storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
    ) -> np.ndarray:
        size = storage.itemsize
        if 0 in shape:
            return np.empty(shape, storage.dtype)
        return np.ndarray(shape, storage.dtype, storage, offset * size, [each * size for each in strides]).copy()
