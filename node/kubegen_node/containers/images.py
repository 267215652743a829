"""Load the images that Nix has built. No registry has them, so they are pinned while they are listed."""

from dataclasses import dataclass

from kubegen_node import process

_CTR = ("ctr", "--namespace=k8s.io")
_IN_KUBE_SYSTEM = 'labels."io.kubernetes.pod.namespace"==kube-system'
_PIN, _MARK = "io.cri-containerd.pinned", "kubegen.io/image"


@dataclass(frozen=True)
class Settings:
    images: list[dict[str, str]]
    """Each has its `file` and `name`. A new version `restarts` the containers of that name in kube-system."""


def main(settings: Settings) -> None:
    for image in settings.images:
        before = _digests(by_name := f'name=="{image["name"]}"')
        process.run(*_CTR, "images", "import", image["file"])
        process.run(*_CTR, "images", "label", image["name"], f"{_PIN}=pinned", f"{_MARK}=true")
        if image["restarts"] and before and before != _digests(by_name):
            _restart(image["restarts"])
    ours = _digests(f'labels."{_MARK}"==true', 'name~="^kubegen[.]invalid/"')
    for name in ours.keys() - {image["name"] for image in settings.images}:
        if "sha256:" not in name:
            _unpin(name)
    # containerd also keeps each image under its id, with the labels that it had.
    pinned = _digests(f'labels."{_PIN}"==pinned')
    needed = {digest for name, digest in pinned.items() if "sha256:" not in name}
    for name in (name for name, digest in pinned.items() if digest not in needed):
        _unpin(name)


def _digests(*filters: str) -> dict[str, str]:
    rows = map(str.split, process.run(*_CTR, "images", "list", *filters).splitlines()[1:])
    return {row[0]: row[2] for row in rows}


def _restart(container: str) -> None:
    """The image's name stays the same, so nothing else would do this. The kubelet starts them again."""
    labels = f'labels."io.kubernetes.container.name"=={container},{_IN_KUBE_SYSTEM}'
    for task in process.run(*_CTR, "containers", "list", "--quiet", labels).split():
        process.capture(*_CTR, "tasks", "kill", task)  # it may have ended


def _unpin(name: str) -> None:
    process.run(*_CTR, "images", "label", name, f"{_PIN}=", f"{_MARK}=")
