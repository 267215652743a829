"""Have Traefik redirect plain HTTP for each host that an Ingress lists under `tls`.

Traefik's own setting is for all hosts or none, and so would break every Ingress without `tls`.
"""

import re

from kubegen_node.agent.api import Json
from kubegen_node.agent.controller import Controller
from kubegen_node.agent.objects import annotations, name_of

_NAME = "kubegen-https"
_ENTRY_POINTS = "traefik.ingress.kubernetes.io/router.entrypoints"
_CONTROLLER = "traefik.io/ingress-controller"
_ABOVE_ALL_RULES = 2**30


class Redirects(Controller):
    def reconcile(self) -> None:
        if not ((namespace := self.state["traefikNamespace"]) and self.is_current()):
            return
        # Until its chart is installed, there is neither the kind nor anything that serves an Ingress.
        base = f"/apis/traefik.io/v1alpha1/namespaces/{namespace}"
        if self.api.get(f"{base}/ingressroutes?limit=1") is None:
            return
        ingresses = self.api.items("/apis/networking.k8s.io/v1/ingresses?resourceVersion=0")
        classes = self.api.items("/apis/networking.k8s.io/v1/ingressclasses?resourceVersion=0")
        foreign = {name_of(item) for item in classes if item["spec"]["controller"] != _CONTROLLER}
        own = (ingress for ingress in ingresses if ingress["spec"].get("ingressClassName") not in foreign)
        hosts = sorted({host for ingress in own for host in _secure_hosts(ingress)})
        wanted = {
            "Middleware": {"redirectScheme": {"scheme": "https", "permanent": True}},
            "IngressRoute": {"entryPoints": ["web"], "routes": list(map(_route, hosts))},
        }
        for kind, spec in wanted.items():
            path = f"{base}/{kind.lower()}s/{_NAME}"
            live = self.api.get(path)
            if hosts and (live or {}).get("spec") != spec:
                item = {"apiVersion": "traefik.io/v1alpha1", "kind": kind, "metadata": {"name": _NAME}}
                self.api.apply(path, item | {"spec": spec})
            elif live and not hosts:
                self.api.delete(path)


def _secure_hosts(ingress: Json) -> list[str]:
    # Naming the entry point `web` asks for plain HTTP. `tls` without hosts stands for all of them.
    if "web" in re.split(r"[, ]+", annotations(ingress).get(_ENTRY_POINTS, "")):
        return []
    served = [rule["host"] for rule in ingress["spec"].get("rules", ()) if "host" in rule]
    return [
        host
        for entry in ingress["spec"].get("tls", ())
        for host in served
        if not {host, "*." + host.partition(".")[2]}.isdisjoint(entry.get("hosts") or served)
    ]


def _route(host: str) -> Json:
    # The API server lets nothing into a host but a domain name, which may begin with `*.`.
    match = f"HostRegexp(`^[^.]+{re.escape(host[1:])}$`)" if host.startswith("*") else f"Host(`{host}`)"
    return {
        "kind": "Rule",
        # A certificate authority looks there, over plain HTTP, before there is a certificate.
        "match": f"{match} && !PathPrefix(`/.well-known/acme-challenge/`)",
        "priority": _ABOVE_ALL_RULES,
        "middlewares": [{"name": _NAME}],
        "services": [{"kind": "TraefikService", "name": "noop@internal"}],
    }
