"""A user's folder with an inventory in it, and the command line run there."""

import contextlib
import json
import textwrap
from pathlib import Path

from click.testing import CliRunner
from cryptography import x509

from kubegen import loading
from kubegen.cli import main
from kubegen.cluster import derive

ROOT = Path(__file__).parents[1]
PYTHONPATH = f"{ROOT}:{ROOT}/node"
CP = "cp1: { role: control-plane, address: 192.0.2.11 }"
W1 = "w1: { address: 192.0.2.21 }"


def example(name):
    return (ROOT / "examples" / f"{name}.yaml").read_text()


def described(top="", *nodes):
    """An inventory: the name on line 1, `top` from line 2, then `nodes:` and one node a line."""
    return "\n".join(
        ["name: demo", textwrap.dedent(top).strip("\n"), "nodes:", *(f"  {n}" for n in nodes or [CP]), ""]
    )


def cluster_of(text):
    return derive(loading.parse(text if isinstance(text, bytes) else text.encode(), Path("cluster.yaml")))


def snapshot(folder):
    """Every file's content, by its path."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def changed(before, after):
    return {path for path in {*before, *after} if before.get(path) != after.get(path)}


class Site:
    def __init__(self, home: Path, folder: str = "cluster"):
        self.home = home
        self.folder = home / folder
        self.folder.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "XDG_CACHE_HOME": str(home / "cache"),
            "XDG_DATA_HOME": str(home / "data"),
            "KUBECONFIG": str(home / "kube/config"),
        }

    def __truediv__(self, path):
        return self.folder / path

    def write(self, text):
        (self / "cluster.yaml").write_text(text)
        return self

    def edit(self, old, new):
        text = (self / "cluster.yaml").read_text()
        assert old in text
        return self.write(text.replace(old, new))

    def run(self, *args, status=0):
        with contextlib.chdir(self.folder):
            result = CliRunner().invoke(main, list(map(str, args)), env=self.environment, prog_name="kubegen")
        assert result.exit_code == status, result.output
        assert "fault in kubegen" not in result.output
        return result

    def render(self, *flags):
        return self.run("render", *flags).output

    def refuses(self, *args):
        """What a refused command says, having changed nothing but the cache."""
        before = snapshot(self.home)
        output = self.run(*args, status=1).output
        assert not [path for path in changed(before, snapshot(self.home)) if not path.startswith("cache/")]
        return output

    @property
    def lock(self):
        return json.loads((self / "cluster.lock.json").read_text())

    @property
    def store(self):
        return self.home / "data/kubegen" / self.lock["id"]

    def certificate(self, path):
        return x509.load_pem_x509_certificate((self.store / f"{path}.pem").read_bytes())

    def names(self, path):
        extension = self.certificate(path).extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return {name.value for name in extension.value}
