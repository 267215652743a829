"""The README's path: `render`, keys and `nixos-rebuild switch --flake`, to a machine with plain NixOS."""


def test_a_pod_answers_through_its_service_and_no_unit_fails(booted):
    """The fixture has waited for that pod, after the switch and after a reboot."""
    system, failed = booted.seen["switched"]
    assert "-nixos-system-nixos-" in booted.seen["plain"] and "-nixos-system-cp1-" in system
    assert failed == []
    assert booted.seen["rebooted"] == (system, [])
    booted.wait_until_serving(booted["cp1"])


def test_the_host_has_its_name_before_any_reboot(booted):
    assert booted.seen["name"] == "cp1"


def test_the_services_stop_before_the_address_goes(booted):
    stopping = booted.seen["stopping"]
    assert stopping.index("Stopped etcd.service") < stopping.index("Stopping network-addresses-eth0.service")
    assert "timed out" not in stopping


def test_it_has_cgroup_v2_and_nixos_own_firewall_and_waits_for_no_other_link(booted):
    guest = booted["cp1"]
    assert guest.succeed("stat --file-system --format=%T /sys/fs/cgroup").strip() == "cgroup2fs"
    assert "-j nixos-fw" in guest.succeed("iptables --list-rules INPUT")
    assert guest.unit_property("network-online.target", "ActiveState") == "inactive"
