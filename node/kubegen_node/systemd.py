"""Ask systemd about its units."""

from kubegen_node import process


def show(*arguments: str) -> list[dict[str, str]]:
    """Return the properties of each unit that `systemctl show` prints for these arguments."""
    blocks = filter(None, process.run("systemctl", "show", *arguments).split("\n\n"))
    return [dict(line.split("=", 1) for line in block.splitlines() if "=" in line) for block in blocks]


def value(unit: str, name: str) -> str:
    return process.output("systemctl", "show", "--value", f"--property={name}", "--", unit)


def is_active(unit: str) -> bool:
    return process.succeeds("systemctl", "is-active", "--quiet", unit)


def units(states: str, *patterns: str) -> dict[str, str]:
    """Return the active state of each unit that is in one of these states."""
    listing = process.output(
        "systemctl", "list-units", "--plain", "--no-legend", f"--state={states}", *patterns
    )
    return {words[0]: words[2] for words in map(str.split, listing.splitlines())}


def failing() -> list[str]:
    """Return the units that have failed, or that wait to be restarted after a failure."""
    found = units("failed,auto-restart")
    return [
        unit for unit, state in found.items() if state == "failed" or value(unit, "ExecMainStatus") != "0"
    ]


def last_lines(unit: str, *selection: str) -> str:
    return process.output("journalctl", "--no-pager", "--quiet", "--output=cat", f"--unit={unit}", *selection)
