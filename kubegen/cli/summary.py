"""Word what `render` tells the user."""

import os
import shlex
from collections.abc import Iterator
from functools import partial

from kubegen.cli.common import format_command
from kubegen.cli.terminal import counted
from kubegen.errors import format_names
from kubegen.inventory.types.freeform import Json
from kubegen.pki.store.directory import nodes_in
from kubegen.pki.store.encrypted import EncryptedStore
from kubegen.project import Project, git
from kubegen.project.result import RenderResult
from kubegen.render import line_ends, nix

_NAMED_AT_MOST = 30


def data(project: Project, result: RenderResult, *, dry_run: bool) -> Json:
    return {
        "dryRun": dry_run,
        "written": result.written,
        "deleted": result.deleted,
        "keyStore": result.store,
        "newKeys": result.new_keys,
        "issued": [{"node": f.node, "certificate": f.leaf.path, "reason": f.fault} for f in result.issued],
        "retired": result.retired,
        "untracked": [] if dry_run else project.untracked(),
    }


def preview(result: RenderResult) -> Iterator[str]:
    verbs = dict.fromkeys(result.written, "write") | dict.fromkeys(result.deleted, "delete")
    yield from (f"Would {verb} {path}" for path, verb in sorted(verbs.items()))
    if result.moves_to:
        yield f"Would move the keys to {result.moves_to}"
    if result.new_keys:
        yield "Would make the cluster's keys"
    else:
        yield from (f"Would issue {finding.path}.pem: {finding.fault}" for finding in result.issued)
    yield from (f"Would move {path} to the key store's retired/" for path in _retired(result))
    yield from (f"Would write {path}, which holds keys" for path in result.stale_copies)
    if not (result.stale or result.routine):
        yield "Everything is up to date."


def done(project: Project, result: RenderResult, *, moving_in: bool = False) -> Iterator[str]:
    """Describe a finished render. With `moving_in`, the keys are of another cluster, whose data follow."""
    cluster, written, deleted = result.cluster, result.written, result.deleted
    what = f"wrote {counted(len(written), 'file')}" if written or deleted else "no file changed"
    if deleted:
        what += f", deleted {len(deleted)}"
    yield f"Rendered {cluster.name} ({counted(len(cluster.nodes), 'node')}) in {project.out}: {what}."
    if result.store and result.new_keys:
        yield f"\nThe cluster's keys are in {result.store}"
        in_git = cluster.spec.keys.recipients
        kept = "Commit it, and make a backup of your identity" if in_git else "Make a backup of that folder"
        yield f"{kept} now: without it the cluster cannot be renewed or restored."
    elif result.issued:
        yield from _issued(result)
    if retired := _retired(result):
        yield f"Moved to the key store's retired/: {', '.join(_briefly(retired))}"
    untracked = project.untracked(also=(unread := _for_other_clones(project, result)))
    if hidden := [path for path in untracked if path not in unread]:
        yield "\nNix will not see these files until git tracks them:"
        yield from (f"  {line}" for line in _briefly(hidden))
    if untracked:
        yield git.advice(project.out, untracked)
    if cluster.spec.flake:
        yield from _imports(project, result)
    if result.first or result.new_keys:
        yield from _next_steps(project, result, moving_in)


def _for_other_clones(project: Project, result: RenderResult) -> set[str]:
    # Nix reads none of these, but a clone without them has no keys or secrets.
    wanted = {use.ciphertext.file for use in project.inventory.attachments.encrypted}
    wanted |= {result.store.file} if isinstance(result.store, EncryptedStore) else set()
    wanted |= {project.out / path for path in line_ends.SEEDS}
    return {os.path.relpath(file, project.out) for file in wanted if file.exists()}


def _briefly(paths: list[str]) -> list[str]:
    # A whole copy of the modules would push all else off the screen.
    modules = {path for path in paths if path.startswith("modules/")}
    if len(modules) > _NAMED_AT_MOST:
        paths = [path for path in paths if path not in modules]
    more = [f"and {len(paths) - _NAMED_AT_MOST} more"] if len(paths) > _NAMED_AT_MOST else []
    folder = [f"modules/ ({len(modules)} files)"] if len(modules) > _NAMED_AT_MOST else []
    return [*folder, *paths[:_NAMED_AT_MOST], *more]


def _retired(result: RenderResult) -> list[str]:
    # A node that has left is named once, by its folder.
    gone = nodes_in(result.retired) - {node.name for node in result.cluster.nodes}
    folders = (f"hosts/{name}/" if (name := path.split("/")[1]) in gone else path for path in result.retired)
    return list(dict.fromkeys(folders))


def _issued(result: RenderResult) -> Iterator[str]:
    reissued = [finding for finding in result.issued if finding.node not in result.new_nodes]
    if result.new_nodes:
        yield f"Issued the keys of {format_names(sorted(result.new_nodes))}."
    yield from (f"Reissued {finding.path}.pem: {finding.fault}" for finding in reissued)
    yield "Deliver them with `kubegen deploy` or `kubegen keys push`."


def _imports(project: Project, result: RenderResult) -> Iterator[str]:
    created = result.changes.created
    added = [node for node in result.cluster.nodes if f"hosts/{node.name}/default.nix" in created]
    hosts = nix.dumps(nix.Path(os.path.relpath(project.out.resolve() / "hosts", project.flake.resolve())))
    if added:
        yield f"\nIn {os.path.normpath(project.flake / 'flake.nix')}, add to the `modules` of each host:"
    for node in added:
        module = f"(import {hosts} {{ }}).nixosModules.{nix.name(node.name)}"
        yield f"  {module}  # {node.flake_attr}"
    if any(node.settings.machine for node in added):
        yield "A host with `machine` also imports disko's module, modules/machine and its own machine.nix."


def _next_steps(project: Project, result: RenderResult, moving_in: bool) -> Iterator[str]:
    cluster, command = result.cluster, partial(format_command, project)
    yield "\nNext:"
    if cluster.spec.provider:
        tofu = shlex.join(["tofu", f"-chdir={project.out / 'tofu'}"])
        yield f"- Make the machines:\n    {tofu} init && {tofu} apply"
        if cluster.provider.needs_sync:
            yield f"    {command('sync')}"
    if machines := [node.name for node in cluster.nodes if node.settings.machine]:
        yield f"- Install NixOS on them, which wipes their disks:\n    {command('install', *machines)}"
    if not cluster.spec.flake and not all(node.settings.machine for node in cluster.nodes):
        yield "- Take over each installed machine's own configuration:"
        yield f"    {command('hardware', keys=False)}"
    yield f"- Evaluate the hosts:\n    {command('check', keys=False)}"
    if moving_in:
        yield f"- Prepare the machines, with etcd left empty:\n    {command('deploy', '--no-bootstrap')}"
        yield "- Stop the old cluster as the manual's page moving-in.md says, and restore its snapshot:"
        yield f"    {command('etcd', 'restore', 'SNAPSHOT')}"
        return
    yield f"- Bring the cluster up:\n    {command('deploy')}"
    yield "  With a tool of your own: `kubegen keys push`, then that tool, then `kubegen bootstrap`."
    yield f"- Get access:\n    {command('kubeconfig')} --merge"
