import sys

from tests.site import ROOT

# Its modules import each other by their bare names. Bytecode beside them would enter the Nix store.
sys.path.insert(0, str(ROOT / "modules/apply/agent"))
before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
for name in ("approver", "balancer", "nodes", "passes", "repair"):
    __import__(name)
sys.dont_write_bytecode = before
