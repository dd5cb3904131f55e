"""Brings in the hooks of the source `torch`, in a Python that `tracegather run` has not started.

They lie beside the library and not in this package, since a program under `run` needs no package for them.
"""

import importlib.util
import os
import sys
from pathlib import Path

from . import _library

NAME = "_tracegather_torch"


def follow_torch() -> None:
    """It does nothing if the hooks are there already, or if the settings leave the source out."""
    if NAME in sys.modules or not (folder := _library.torch_folder()):
        return
    spec = importlib.util.spec_from_file_location(NAME, Path(os.fsdecode(folder), NAME, "__init__.py"))
    assert spec and spec.loader
    hooks = sys.modules[NAME] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(hooks)
    hooks.follow()
