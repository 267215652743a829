"""A kubelet's certificate request is approved if it asks only for what the node table gives that node."""

from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address

from cryptography import x509
from cryptography.x509.oid import NameOID

from kubegen_node.agent.api import Conflict, Json
from kubegen_node.agent.controller import Controller
from kubegen_node.agent.record import Record

_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
_SERVING = "kubernetes.io/kubelet-serving"
_APPROVED = {"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "MatchesInventory"}]}}
_COMMON_NAME, _ORGANIZATION = NameOID.COMMON_NAME.dotted_string, NameOID.ORGANIZATION_NAME.dotted_string


class Approver(Controller):
    def reconcile(self) -> str | None:
        if self.precedence.waiting_for(Record(self.api)):
            return None
        notes = []
        for request in self.api.items(_REQUESTS):
            name, spec = request["metadata"]["name"], request["spec"]
            if spec["signerName"] not in (_CLIENT, _SERVING) or request["status"].get("conditions"):
                continue
            # The request stays pending and is not denied, since a later inventory may make it right.
            if objection := self.objection(spec):
                notes.append(f"Not approving {name} from {spec['username']}: {objection}.")
                continue
            with suppress(Conflict):
                self.api.request("PUT", f"{_REQUESTS}/{name}/approval", request | _APPROVED)
        return "\n".join(notes)

    def objection(self, spec: Json) -> str | None:
        try:
            request = x509.load_pem_x509_csr(b64decode(spec["request"]))
            subject = sorted((part.oid.dotted_string, str(part.value)) for part in request.subject)
            extensions = (extension.value for extension in request.extensions)
            alt_names = (names for names in extensions if isinstance(names, x509.SubjectAlternativeName))
            requested = {name for names in alt_names for name in names}
        except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType, x509.InvalidVersion):
            return "it cannot be read"
        user = dict(subject).get(_COMMON_NAME, "")
        node = user.removeprefix("system:node:")
        expected = sorted([(_COMMON_NAME, f"system:node:{node}"), (_ORGANIZATION, "system:nodes")])
        if node not in self.state["nodes"] or subject != expected:
            return "its subject is not a node of the inventory"

        is_client = spec["signerName"] == _CLIENT
        has_token = is_client and f"system:bootstrappers:kubegen:{node}" in spec.get("groups", ())
        if spec["username"] != user and not has_token:
            return f"it does not come from {node}"
        addresses = map(ip_address, self.state["nodes"][node]["addresses"])
        allowed = set() if is_client else {x509.DNSName(node), *map(x509.IPAddress, addresses)}
        if others := requested - allowed:
            return f"{', '.join(sorted(str(name.value) for name in others))} is not {node}'s"
        return None
