"""Python runs this as it starts, because libtracegather.so has put this folder first on PYTHONPATH.

It leaves the path as the user had it, and then gives way to the site's own module of this name.
"""

import os
import sys

import _tracegather_torch

_folder = os.path.dirname(__file__)
_first, _, _rest = os.environ.get("PYTHONPATH", "").partition(os.pathsep)
if _first == _folder and _rest:
    os.environ["PYTHONPATH"] = _rest
elif _first == _folder:
    del os.environ["PYTHONPATH"]
sys.path[:] = [entry for entry in sys.path if entry != _folder]
sys.path_importer_cache.pop(_folder, None)

_tracegather_torch.follow()

# If the site has none, this raises the very error that Python expects and passes over.
del sys.modules[__name__]
__import__(__name__)
