"""`python -m tests.lab.k3s.installer NODE FOLDER`: kubegen's part of `install --replace`.

In place of nixos-anywhere it writes the new system's key folder to FOLDER, says so, and waits for a line.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

from kubegen.nodes.install import anywhere, job, layout
from kubegen.nodes.install.probe import Disk
from kubegen.project import Project
from kubegen.ssh.host import Host
from kubegen.support import files


def install(name, folder):
    def hand_over(_project, _cluster, _host, _hardware, keys, _passed):
        files.write(Path(folder), keys, private=True)
        input("erase it\n")

    project, disk = Project.open(Path("cluster.yaml")), Disk(("/dev/vda",), 10**11, "", "", ())
    anywhere.run = hand_over
    layout.evaluate = lambda *_, **__: SimpleNamespace(erased={"system": disk.stable_name})
    host = Host.for_node(cluster := project.current(), cluster.node(name))
    plan = job.Plan(host, None, disk, None, {}, host.memberships(), host.node.machine, holds_all_state=False)
    job.install_one(project, plan, ())


if __name__ == "__main__":
    install(*sys.argv[1:])
