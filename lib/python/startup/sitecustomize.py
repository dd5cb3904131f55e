"""Python runs this as it starts, because libtracegather.so has put this folder first on PYTHONPATH.

It leaves the path as the user had it, and then gives way to the site's own module of this name. Every Python
under `tracegather run` may have to compile this file, so all else waits until PyTorch is sought.
"""

import os
import sys

_folder = os.path.dirname(__file__)


class _TorchFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name != "torch" or "_tracegather_torch" in sys.modules:
            return None
        sys.path.append(_folder)
        hooks = __import__("_tracegather_torch")
        sys.path.remove(_folder)
        return hooks.follow().find_spec(name, path, target)


sys.meta_path.insert(0, _TorchFinder)  # type: ignore[arg-type]
sys.path.remove(_folder)
# A subinterpreter runs this file again, when the variable is the user's own.
if _rest := ":".join(entry for entry in os.environ.pop("PYTHONPATH", "").split(":") if entry != _folder):
    os.environ["PYTHONPATH"] = _rest

# If the site has none, this raises the very error that Python expects and passes over.
del sys.modules[__name__]
__import__(__name__)
