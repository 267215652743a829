"""Remove a checkpoint that other settings have made, since the kubelet would stop at it."""

from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files

KUBELET = Path("/var/lib/kubelet")


@dataclass(frozen=True)
class Settings:
    managers: list[dict[str, str]]
    """Each has its `resource`, its `policy`, and a `digest` of all its settings."""


def main(settings: Settings) -> None:
    for manager in settings.managers:
        checkpoint = KUBELET / f"{manager['resource']}_manager_state"
        note = checkpoint.with_suffix(".kubegen")
        has_other_settings = note.exists() and files.read(note) != manager["digest"]
        has_other_policy = f'"policyName":"{manager["policy"]}"' not in files.read(checkpoint)
        if checkpoint.exists() and (has_other_settings or has_other_policy):
            print(f"The {manager['resource']} manager has other settings now. Removing {checkpoint}.")
            checkpoint.unlink()
        files.replace(note, f"{manager['digest']}\n")
