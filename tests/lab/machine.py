"""The NixOS test driver's ways to run commands, for any machine that has a shell."""

import shlex
import subprocess
from abc import ABC, abstractmethod

from .waiting import eventually


class Machine(ABC):
    name: str

    @abstractmethod
    def _run(self, command: str, timeout: float, stdin: str) -> subprocess.CompletedProcess[str]: ...

    def execute(self, command: str, timeout: float = 300, stdin: str = "") -> tuple[int, str]:
        result = self._run(command, timeout, stdin)
        return result.returncode, result.stdout

    def succeed(self, *commands: str, timeout: float = 300, stdin: str = "") -> str:
        output = ""
        for command in commands:
            result = self._run(command, timeout, stdin)
            assert result.returncode == 0, f"{self.name}: `{command}` failed:\n{result.stdout}{result.stderr}"
            output += result.stdout
        return output

    def fail(self, *commands: str, timeout: float = 300) -> str:
        output = ""
        for command in commands:
            status, text = self.execute(command, timeout)
            assert status != 0, f"{self.name}: `{command}` succeeded:\n{text}"
            output += text
        return output

    def wait_until_succeeds(self, command: str, timeout: float = 180) -> str:
        return eventually(lambda: [self.succeed(command)], "a command to succeed", timeout, interval=1)[0]

    def wait_until_fails(self, command: str, timeout: float = 180) -> str:
        return eventually(lambda: [self.fail(command)], "a command to fail", timeout, interval=1)[0]

    def wait_for_unit(self, unit: str, timeout: float = 180) -> None:
        def settled() -> str | None:
            state = self.unit_property(unit, "ActiveState")
            return state if state in ("active", "failed") else None

        state = eventually(settled, f"{unit} on {self.name}", timeout)
        assert state == "active", f"{self.name}: {unit} failed:\n{self.journal(unit)}"

    def unit_property(self, unit: str, name: str) -> str:
        return self.succeed(f"systemctl show --value --property={name} {shlex.quote(unit)}").strip()

    def journal(self, unit: str = "*", lines: int = 60) -> str:
        return self.succeed(f"journalctl --boot --no-pager --lines={lines} --unit={shlex.quote(unit)}")
