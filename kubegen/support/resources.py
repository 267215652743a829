"""Find the NixOS modules and the templates, in the wheel or beside the package."""

from pathlib import Path

import kubegen_node

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

MODULES = _ROOT / "modules"
NODE_PROGRAM = Path(kubegen_node.__file__).parent
TEMPLATES = _ROOT / "templates"
