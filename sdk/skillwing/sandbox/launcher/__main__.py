"""Run as a folder, this package has no name, and giving it its real one would import the SDK."""

import importlib
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parent.parent)
importlib.import_module("launcher.supervise").main()
