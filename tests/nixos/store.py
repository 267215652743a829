"""The store in which whole NixOS systems are built.

`python -m tests.nixos.store WORDS...` does what `nix WORDS...` does, where those words ask for a build.
"""

import json
import sys

from tests.lab.store import Store
from tests.toolbox import nix

from . import substitutes

store = Store("guests", substitutes)

if __name__ == "__main__":
    try:
        wanted = json.loads(nix.run(*sys.argv[1:], "--dry-run", "--json").stdout)
        print(*store.build(*(derivation["drvPath"] for derivation in wanted)), sep="\n")
    except AssertionError as error:
        sys.exit(str(error))
