"""Run Helm, with a chart's values and its repository's login."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from kubegen_node import process
from kubegen_node.agent import host_files
from kubegen_node.agent.api import Json

_REFUSED = re.compile(r"\b40[13]:? (unauthorized|forbidden|denied)|basic credential not found", re.IGNORECASE)


class HelmError(Exception):
    """Helm has failed, or cannot be run on this chart."""


def read_file(file: str) -> bytes:
    try:
        return host_files.read(file)
    except OSError as error:
        raise HelmError(f"{file}: {error.strerror}") from None


def _with_remedy(chart: Json, output: str) -> str:
    host = urlsplit(chart["repository"] or chart["chart"]).netloc
    if chart["path"] or host not in output:
        return output
    if "certificate signed by unknown authority" in output:
        return f"the certificate of {host} is not trusted. Give its CA as `ca`. {output}"
    if not _REFUSED.search(output):
        return output
    if file := chart["credentialsFile"]:
        return f"{host} refuses the login in {file}. Correct that file. {output}"
    return f"{host} wants a login, or has no such chart. Give a login as `credentialsFile`. {output}"


class Helm:
    def __init__(self, renew_lease: Callable[[], None] = lambda: None):
        self.renew_lease = renew_lease

    def upgrade(self, name: str, chart: Json, *flags: str) -> None:
        self.run_on(name, chart, "upgrade", "--install", "--reset-values", *self.client_side_flags, *flags)

    @cached_property
    def client_side_flags(self) -> list[str]:
        """Return the flags that make any Helm patch the objects itself, as Helm 3 does.

        Left to apply on the server, Helm 4 stops at each field that somebody else has set. Forcing that
        would overwrite CRDs which are not the chart's own, and is refused for a release of Helm 3.
        """
        return ["--server-side=false"] if b"--server-side" in self.run("upgrade", "--help") else []

    def dry_run(self, name: str, chart: Json, version: str, *, is_upgrade: bool) -> Json:
        """Return Helm's description of the revision that it would make, with the cluster as it is."""
        command = ("upgrade", "--reset-values") if is_upgrade else ("install",)
        flags = ("--dry-run=server", "--take-ownership", "--output=json", *self.client_side_flags)
        try:
            return dict(json.loads(self.run_on(name, chart, *command, *flags).splitlines()[-1]))
        except HelmError as error:
            if not re.search("no matches for kind|resource mapping not found", str(error)):
                raise
        # The chart has rendered, but some of its objects need CRDs that are not there yet.
        with suppress(HelmError):
            return {"manifest": self.template(name, chart, f"--kube-version={version}").decode()}
        return {}

    def template(self, name: str, chart: Json, *flags: str) -> bytes:
        """Return the chart's objects. Before them, Helm 4.2.2 prints what it has pulled from a registry."""
        return (b"\n" + self.run_on(name, chart, "template", *flags)).partition(b"\n---\n")[2]

    def run_on(self, name: str, chart: Json, *command: str) -> bytes:
        # Each run has a home of its own, so that no login outlasts it.
        with TemporaryDirectory() as home:
            values = Path(home, "values.json")
            values.write_text(json.dumps(chart["values"], ensure_ascii=False), encoding="utf-8")
            try:
                source, repository = self.log_in(chart, home)
                options = [
                    ("namespace", chart["namespace"]),
                    ("repo", repository),
                    ("ca-file", chart["ca"]),
                    ("version", chart["version"]),
                    ("values", values),
                    ("values", chart["valuesFile"] and host_files.locate(chart["valuesFile"])),
                ]
                flags = (f"--{option}={value}" for option, value in options if value)
                return self.run(*command, *flags, name, source, home=home)
            except HelmError as error:
                raise HelmError(_with_remedy(chart, str(error))) from None

    def log_in(self, chart: Json, home: str) -> tuple[str, str | None]:
        """Return the chart and its repository as Helm then knows them. No password is on a command line."""
        if chart["path"] or not chart["credentialsFile"]:
            return chart["path"] or chart["chart"], chart["repository"]
        user, colon, password = read_file(chart["credentialsFile"]).strip().partition(b":")
        if not colon:
            raise HelmError(f"{chart['credentialsFile']} does not hold user:password")
        login = [f"--username={os.fsdecode(user)}", "--password-stdin"]
        login += [f"--ca-file={chart['ca']}"] if chart["ca"] else []
        if chart["repository"]:
            self.run("repo", "add", "private", chart["repository"], *login, home=home, stdin=password)
            return f"private/{chart['chart']}", None
        self.run("registry", "login", urlsplit(chart["chart"]).netloc, *login, home=home, stdin=password)
        return chart["chart"], None

    def run(self, *arguments: str, home: str | None = None, stdin: bytes = b"") -> bytes:
        self.renew_lease()
        env = {"HOME": home} if home else None
        result = process.capture("helm", *arguments, stdin=stdin, env=env, meanwhile=self.renew_lease)
        if result.returncode:
            text = process.text(result.stderr)
            raise HelmError(" ".join(text[max(text.find("Error:"), 0) :].split()))
        return result.stdout
