"""A module per family. Importing it registers its operations, and its `CASES` are its file."""

import importlib
import pkgutil

from cases import Case

FAMILIES = [module.name for module in pkgutil.iter_modules(__path__)]


def load(family: str) -> list[Case]:
    return importlib.import_module(f"{__name__}.{family}").CASES
