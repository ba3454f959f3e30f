"""Run as a folder, this package has no name, and giving it its real one would import the SDK."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

del sys.path[0]
sys.modules["sandbox"] = ModuleType("sandbox")
sys.modules["sandbox"].__path__ = [str(Path(__file__).parent.parent)]
importlib.import_module("sandbox.launcher.supervise").main()
