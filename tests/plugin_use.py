"""Using plug-ins inside the tests' own process, and reading the docs' code."""

import re
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from mpu_action.backbones.base import BACKBONES
from mpu_action.scoring.registering import is_plugin
from mpu_action.scoring.scorer import SCORERS

DOCS = Path(__file__).resolve().parents[1] / "docs"


def code_blocks(page):
    """The language and the text of each fenced block of a page of the docs."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


@contextmanager
def plugins_forgotten(*folders):
    """Undo the imports from these folders, and what they registered, as the end of a process would."""
    try:
        with patch.object(sys, "path", list(sys.path)):
            yield
    finally:
        files = {
            name: getattr(module, "__dict__", {}).get("__file__")
            for name, module in sys.modules.copy().items()
        }
        modules = [
            name for name, file in files.items() if isinstance(file, str) and Path(file).parent in folders
        ]
        for name in modules:
            del sys.modules[name]
        for registry in (SCORERS, BACKBONES):
            for name in [name for name, defined in registry.items() if is_plugin(defined)]:
                del registry[name]
        parts = (
            sys.modules["mmaction.registry"].MODELS.module_dict if "mmaction.registry" in sys.modules else {}
        )
        for name in [name for name, defined in parts.items() if defined.__module__ in modules]:
            del parts[name]
