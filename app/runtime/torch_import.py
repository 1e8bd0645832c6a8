"""Importing torch on demand in the window's process, without stalling the GUI thread.

The window starts without torch. Whichever worker thread needs it first imports it.
"""

import ctypes
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from app.process import reserve_cpu_core


@cache
def install_torch_import_hook() -> None:
    """Make `import torch` release the GIL while its library loads, and reserve a CPU core."""
    if "torch" in sys.modules:
        reserve_cpu_core()
    else:
        sys.meta_path.insert(0, _TorchFinder())


def preload_torch_runtime() -> None:
    """On Windows, load torch's core DLL without importing torch. Call this before importing Qt.

    Qt bundles its own C++ runtime, with which the DLL can fail to initialize.
    """
    if sys.platform == "win32" and (spec := PathFinder.find_spec("torch")) and spec.origin:
        with suppress(OSError):  # `import torch` reports the error if a feature needs torch.
            ctypes.CDLL(str(Path(spec.origin).parent / "lib" / "c10.dll"))


class _TorchFinder:
    """An entry of `sys.meta_path` that selects `_TorchLoader` for torch."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "torch" else None
        if spec and spec.origin:
            spec.loader = _TorchLoader(name, spec.origin)
        return spec


class _TorchLoader(SourceFileLoader):
    """Executes torch's `__init__.py` without a long garbage collection or a long `dlopen`."""

    def exec_module(self, module: ModuleType) -> None:
        if sys.platform == "linux":
            # As a foreign function, dlopen releases the GIL, which `import` and `CDLL` hold for
            # 0.3 s. If it fails, the import loads the library as usual.
            library_path = Path(self.path).parent / "lib" / "libtorch_cpu.so"
            ctypes.CDLL(None).dlopen(os.fsencode(library_path), sys.getdlopenflags())
        gc.disable()
        try:
            super().exec_module(module)
            gc.freeze()  # Otherwise each full collection traverses all of torch's objects.
        finally:
            gc.enable()
        reserve_cpu_core()
