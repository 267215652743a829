"""Where the NixOS modules and the templates are: inside the wheel, or beside the package in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

MODULES = _ROOT / "modules"
TEMPLATES = _ROOT / "templates"
