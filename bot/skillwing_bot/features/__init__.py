"""What the assistant can do beyond a plain turn. Each module here has a `feature`."""

import importlib
import pkgutil

from skillwing_bot.chat.feature import Feature


def everything() -> Feature:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return Feature.of(importlib.import_module(f"{__name__}.{name}").feature for name in names)
