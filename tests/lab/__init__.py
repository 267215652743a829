"""A real cluster in namespaces. docs/testing.md says what it proves; this is how to use it.

    with Cluster(inventory_text, files={"extra.nix": "{ ... }"}) as cluster:    # cluster.py
        cluster.up()                            # boot, deliver keys, switch, found etcd, wait until ready
        cluster["cp1"].succeed("kubegen-etcd ctl member list")
        cluster.inventory["nodes"]["w1"]["labels"] = {"a": "b"}
        cluster.switch(cluster["w1"])           # render, evaluate, switch
        eventually(lambda: "a" in cluster.get("node/w1")["metadata"]["labels"], "the label")

Cluster   kubegen(*args), kubectl(*args), get, apply; render (new hosts become powered-off nodes), evaluate,
          join, deliver_keys, switch, wait_until_ready, voters, running("etcd"); flake, environment, folder
Lab       A Cluster's base. Clients run in its outside namespace: run(*command) and spawn(*command) for this
          machine's programs, `with outside():` for Python's sockets, `with serve(handler, tls) as port:` for
          a server, which nodes and pods reach at network.OUTSIDE[4] and [6]
Node      The test driver's succeed, fail, execute, wait_until_succeeds, wait_for_unit, start, shutdown,
          crash, block, unblock and copy_from_host; and start(bare=True), switch(system), install(system),
          wipe, journal, failed_units, path, `with network():`. Commands see the host's own packages only;
          Debian's are under /usr/bin
Writer    `with Writer(cluster) as writer:` keeps writing; then writer.lost() and writer.longest_pause()
workloads web(cluster) gives a pod on each node; pod_spec, manifest and ready_pods make others

A host's own settings, such as `services.openssh.enable`, go into `files` and the inventory's `modules`.
A bare node runs that sshd and nothing else. All nodes share one store, so a stand-in for nixos-rebuild needs
only `evaluate.hosts(flake, [name])[name].path`, and to run `{node.ACTIVATE} switch <path>` on the node.

From an inventory to a node:

    evaluate.py   real Nix evaluates the host, with nix/overrides.nix, into nix/describe.nix's file
    store.py      makes that file and all that it refers to; programs.py and images.py stand in for packages
    node.py       starts guest/boot.sh in new namespaces, which runs guest/activate.py and becomes systemd
"""
