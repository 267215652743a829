"""Runs `kubegen-node COMMAND ARGUMENT...`, and prints the command's result as JSON."""

import json
import sys
from importlib import import_module

COMMANDS = {"agent": "agent.commands"}

if (result := import_module(f"kubegen_node.{COMMANDS[sys.argv[1]]}").main(*sys.argv[2:])) is not None:
    print(json.dumps(result))
