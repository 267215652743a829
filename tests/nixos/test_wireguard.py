"""The kernel's WireGuard, between two machines with a router between them."""

import pytest

from tests.lab import workloads
from tests.lab.closed import wire
from tests.lab.waiting import eventually

from .site import SECONDS, GuestSite

INVENTORY = """
name: sites
network: { tunnel: wireguard }
defaults: { modules: [guest/pods.nix], ssh: { connectionTimeout: 60s } }
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  w1: { address: 203.0.113.21 }
"""


@pytest.fixture(scope="module")
def site():
    with GuestSite(INVENTORY) as site:
        for name in site.inventory["nodes"]:
            site.plain_machine(name)
        site.command(f"kubegen deploy --timeout={SECONDS}")
        workloads.start_web(site)
        for guest in site.nodes.values():
            site.wait_until_serving(guest)
        yield site


def talks_in_secret(site, port):
    with wire.captured(site) as frames:
        eventually(
            lambda: wire.talk(workloads.ready_pods(site, "web", 2)) or True, "the pods to talk", SECONDS
        )
    print(f"{len(wire.wireguard_packets(frames, port))} of {len(frames)} frames are WireGuard's")
    return bool(wire.wireguard_packets(frames, port)) and not wire.is_plain(frames)


def test_pods_on_two_links_talk_and_no_link_shows_what_they_say(site):
    for guest in site.nodes.values():
        assert (
            "wireguard" in guest.succeed("ip -details link show kubegen-wg0") and guest.failed_units() == []
        )
    assert talks_in_secret(site, 51820)


def test_they_still_do_after_a_rotation_and_a_reboot(site):
    before = site["w1"].succeed("wg show kubegen-wg0 public-key")
    site.command(f"kubegen keys rotate wireguard --yes --timeout={SECONDS}")
    site["w1"].reboot()
    site.wait_until_serving(site["w1"])
    assert site["w1"].succeed("wg show interfaces").split() == ["kubegen-wg1"]
    assert site["w1"].succeed("wg show kubegen-wg1 public-key") != before
    assert talks_in_secret(site, 51821)
