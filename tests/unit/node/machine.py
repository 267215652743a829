"""A machine for real trials, with models of Nix's profiles, the boot loader and systemd."""

import json
import os
import time
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

from kubegen_node import boot_loader, files, nixos
from kubegen_node.trial import commands, state, steps
from kubegen_node.trial.rules import TrialOptions


class Machine:
    def __init__(self, root, programs, monkeypatch):
        self.root, self.programs, self.keys = root, programs, root / "keys"
        for module, name, path in (
            (nixos, "CURRENT", "current"),
            (nixos, "BOOTED", "booted"),
            (nixos, "PROFILE", "profiles/system"),
            (state, "FOLDER", "trial"),
            (state, "BOOT_ID", "boot_id"),
            (state, "PRESENCE", "presence"),
            (state, "NEXT_SYSTEM", "next"),
        ):
            monkeypatch.setattr(module, name, root / path)
        monkeypatch.setattr(os, "environ", os.environ | {"SSH_CONNECTION": "192.0.2.1 40000 192.0.2.21 22"})
        monkeypatch.setattr(
            boot_loader, "boot_once", lambda _, system, __: setattr(self, "once", Path(system).name)
        )
        monkeypatch.setattr(boot_loader, "withdraw", lambda _: setattr(self, "once", None))
        monkeypatch.setattr(time, "sleep", self._pass_time)
        # The thread waits until the operator's connection has closed.
        monkeypatch.setattr(
            steps, "Thread", lambda target, **_: SimpleNamespace(start=lambda: self.has_hung_up and target())
        )
        self.has_hung_up = False
        for name in ("old", "new", "other"):
            (root / name).mkdir()
            (root / name / "kernel-params").write_text(name)
        nixos.PROFILE.parent.mkdir()
        self._nix_env("nix-env", "--profile", nixos.PROFILE, "--set", root / "old")
        self.default, self.once, self.failing, self.broken = "old", None, [], {}
        self.switches, self.waited, self.rebooting, self._unit = [], {}, False, None
        self.operator = {"trying": ("decide", "keep"), "listening": ("reached",)}
        """What the operator sends in each phase."""
        self.boot()
        programs.on("nix-env", self._nix_env)
        programs.on("switch-to-configuration", self._switch)
        programs.on("systemd-run", lambda *words: setattr(self, "_unit", words[-2:]))
        programs.on("systemctl is-active", lambda *_: "active" if self._unit else 3)
        programs.on(
            "systemctl list-units",
            lambda *_: "\n".join(f"{unit} loaded failed failed" for unit in self.failing),
        )
        programs.on("systemctl reboot", lambda *_: setattr(self, "rebooting", True))
        self.set_reachable(True)

    @property
    def running(self):
        return nixos.CURRENT.resolve().name

    @property
    def generations(self):
        """The one that boots has a star."""
        found = nixos.generations(nixos.PROFILE).items()
        return [system.name + "*" * (number == nixos.generation(nixos.PROFILE)) for number, system in found]

    @property
    def outcome(self):
        return state.phase(), self.running, self.default

    def set_reachable(self, is_reachable):
        self.programs.on("ss", "LISTEN" * is_reachable)
        self.programs.on("ip address", "2: eth1")

    def trial(self, **options):
        options = TrialOptions(
            str(self.root / "new"), profile=str(nixos.PROFILE), key_dir=str(self.keys), **options
        )
        commands.main("prepare", json.dumps(asdict(options)))
        self.before_begin()
        commands.main("begin")
        self._run_unit()
        return self

    def before_begin(self):
        """A test may deliver keys here, as a deployment does."""

    def boot(self, *, panics=False):
        system, self.once, self.rebooting = (not panics and self.once) or self.default, None, False
        for link in (nixos.CURRENT, nixos.BOOTED):
            files.link(link, self.root / system)
        state.BOOT_ID.write_text(f"{files.read(state.BOOT_ID)}+")
        if state.has("old"):
            commands.main("resume")
            commands.main("commit")
            self._run_unit()
        return self

    def _run_unit(self):
        if self._unit:
            commands.main(*self._unit)
        self._unit = None

    def _pass_time(self, seconds):
        phase = state.phase()
        self.waited[phase] = self.waited.get(phase, 0) + seconds
        if order := self.operator.get(phase):
            order() if callable(order) else commands.main(*order)

    def _switch(self, _timeout, _limit, program, action):
        name = Path(program).parents[1].name
        self.switches.append(f"{name} {action}")
        status = self.broken.get(f"{name} {action}", 0)
        if action == "test":
            files.link(nixos.CURRENT, self.root / name)
        elif action == "boot" and not status:
            self.default = name
        return status() if callable(status) else status

    def _nix_env(self, _program, _flag, profile, action, value):
        profile = Path(profile)
        number = max(nixos.generations(profile), default=0) + 1 if action == "--set" else value
        link = profile.with_name(f"{profile.name}-{number}-link")
        if action == "--delete-generations":
            return link.unlink()
        if action == "--set":
            link.symlink_to(value)
        return files.link(profile, link.name)
