"""Change which system the machine boots, and take such a change back."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import boot_loader, files, nixos, process
from kubegen_node.process import Refusal
from kubegen_node.trial import state
from kubegen_node.trial.state import Outset

_LONGEST_SWITCH = 600


@dataclass(frozen=True)
class BootDefault:
    outset: Outset

    @property
    def profile(self) -> Path:
        return Path(self.outset.options.profile)

    def switch(self, system: Path, action: str, *, checks: bool = True) -> int:
        """Run a system's `switch-to-configuration`, and return its status."""
        options = self.outset.options
        env = {
            "NIXOS_INSTALL_BOOTLOADER": str(int(options.install_bootloader)),
            "NIXOS_NO_CHECK": "" if checks and not options.skips_checks else "1",
        }
        limit, program = (
            max(options.timeout, _LONGEST_SWITCH),
            system.resolve() / "bin/switch-to-configuration",
        )
        return process.log(state.FOLDER / "log", "timeout", f"{limit:.0f}", program, action, env=env)

    def offer_once(self) -> bool:
        """Have the new system boot next, and after it one whose kernel has booted here before."""
        options, fallback = self.outset.options, state.FOLDER / "fallback"
        is_proven = self.profile.exists() and not nixos.needs_reboot_for(self.profile)
        files.link(fallback, (self.profile if is_proven else nixos.BOOTED).resolve())
        # NixOS gives the systems of every profile an entry in the boot menu.
        _entries().mkdir(exist_ok=True)
        if not (
            _nix_env(_entries() / "kubegen_fallback", "--set", fallback.resolve())
            and _nix_env(_entries() / "kubegen_trial", "--set", options.system)
            and self.switch(fallback, "boot", checks=False) == 0
        ):
            return False
        # A kernel that panics, and an initrd that fails or hangs, restart the machine.
        deadline = b64encode(
            f"[Unit]\nJobTimeoutSec={options.timeout:.0f}\nJobTimeoutAction=reboot-force".encode()
        )
        credential = f"systemd.set_credential_binary=systemd.unit-dropin.initrd.target:{deadline.decode()}"
        try:
            boot_loader.boot_once(options.loader, options.system, f"panic=10 boot.panic_on_fail {credential}")
        except (Refusal, OSError) as error:
            state.log(str(error))
            return False
        return True

    def install(self) -> bool:
        """Make the new system the default. If that fails, the old one stays."""
        options = self.outset.options
        self._withdraw_offer()
        step = (
            ("--switch-generation", str(options.generation))
            if options.generation
            else ("--set", options.system)
        )
        if _nix_env(self.profile, *step) and self.switch(Path(options.system), "boot") == 0:
            state.mark("installed")
            return True
        self.uninstall()
        return False

    def uninstall(self) -> bool:
        """Restore the earlier default. The profile goes back even if the boot loader does not."""
        before, tried = self.outset.generation, nixos.generation(self.profile)
        self._withdraw_offer()
        if before and tried != before:
            if not _nix_env(self.profile, "--switch-generation", str(before)):
                return False
            if not self.outset.options.generation:  # or a later rollback would land on it
                _nix_env(self.profile, "--delete-generations", str(tried))
        elif not state.has("fallback"):
            return True
        if failed := self.switch(self.profile, "boot", checks=False):
            state.log("warning: the boot loader could not be set back. Mend it before the next reboot.")
        return not failed

    def adopt_fallback(self) -> None:
        """Make the system that the machine has fallen back to the default."""
        self._withdraw_offer()
        if files.is_same(nixos.CURRENT, self.profile) or _nix_env(
            self.profile, "--set", nixos.CURRENT.resolve()
        ):
            self.switch(self.profile, "boot", checks=False)

    def _withdraw_offer(self) -> None:
        try:
            for link in [*_entries().glob("kubegen_fallback*"), *_entries().glob("kubegen_trial*")]:
                link.unlink()
            if state.has("fallback"):
                boot_loader.withdraw(self.outset.options.loader)
        except (Refusal, OSError) as error:
            state.log(str(error))


def _entries() -> Path:
    return nixos.PROFILE.with_name("system-profiles")


def _nix_env(profile: Path, *arguments: str | Path) -> bool:
    return process.log(state.FOLDER / "log", "nix-env", "--profile", profile, *arguments) == 0
