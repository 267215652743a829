"""`status` says only what it has seen."""


def findings(site):
    return site.run("status", status=1).output.partition("Needs attention:")[2]


def test_dns_that_does_not_answer(site, fleet):
    assert "Nothing needs attention" in site.run("status").output
    fleet.dns = False
    assert "DNS at 10.96.0.10 does not answer" in findings(site)


def test_a_node_that_does_not_run_what_was_rendered(site, fleet):
    site.edit("192.0.2.101", "192.0.2.101, kubelet: { settings: { maxPods: 50 } }")
    assert "is not up to date: run `kubegen render`" in findings(site)
    site.render()
    assert findings(site).strip() == "- w1: it does not run what was rendered: run `kubegen deploy`"
    site.run("deploy", "w1")
    site.run("status")


def test_a_missing_key_file(site, fleet):
    del fleet["w1"].keys["kube/kube-proxy.pem"]
    assert "w1: it lacks the key file kube/kube-proxy.pem" in findings(site)


def test_keys_count_as_delivered_once_they_are_seen(site, fleet):
    site.run("keys", "renew")
    assert "newer keys" in findings(site)
    site.run("keys", "status", status=1)
    for name, box in fleet.boxes.items():
        box.keys = {path: (site.store / "hosts" / name / path).read_bytes() for path in box.keys}
    site.run("status")
    assert "not delivered" not in site.run("keys", "status").output


def test_clones_of_one_machine(site, fleet):
    fleet["w1"].says = {"identity": "cp1\nanother boot"}
    assert "cp1 and w1 have one /etc/machine-id" in findings(site)
