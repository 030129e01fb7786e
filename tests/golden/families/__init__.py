"""A module per family. Importing it registers its operations, and its `CASES` are its file."""

import importlib
import pkgutil

from cases import Case

FAMILIES: dict[str, list[Case]] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").CASES
    for module in pkgutil.iter_modules(__path__)
}
