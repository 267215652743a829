"""Approves a kubelet's request for a certificate when it asks only for what the node table gives it."""

from base64 import b64decode
from ipaddress import ip_address

from cryptography import x509
from cryptography.x509.oid import NameOID

from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import Record

_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
_SERVING = "kubernetes.io/kubelet-serving"


class Approver:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.precedence = Precedence(api, state)
        self.rows: dict[str, Json] = state["nodes"]

    def step(self) -> str:
        if self.precedence.waiting_for(Record(self.api)):
            return ""
        notes = []
        for request in self.api.request("GET", _REQUESTS)["items"]:
            name, spec = request["metadata"]["name"], request["spec"]
            if spec["signerName"] not in (_CLIENT, _SERVING) or request["status"].get("conditions"):
                continue
            # Left pending, not denied: a later inventory may make it right.
            if objection := self.objection(spec):
                notes.append(f"Not approving {name} from {spec['username']}: {objection}.")
                continue
            approval = {"type": "Approved", "status": "True", "reason": "MatchesInventory"}
            try:
                self.api.request(
                    "PUT", f"{_REQUESTS}/{name}/approval", request | {"status": {"conditions": [approval]}}
                )
            except ApiError as error:
                if error.status != 409:  # another control plane was quicker
                    raise
        return "\n".join(notes)

    def objection(self, spec: Json) -> str | None:
        try:
            request = x509.load_pem_x509_csr(b64decode(spec["request"]))
            subject = sorted((part.oid.dotted_string, str(part.value)) for part in request.subject)
            alternative = (
                e.value for e in request.extensions if isinstance(e.value, x509.SubjectAlternativeName)
            )
            asked = {name for names in alternative for name in names}
        except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType, x509.InvalidVersion):
            return "it cannot be read"
        user = dict(subject).get(NameOID.COMMON_NAME.dotted_string, "")
        node = user.removeprefix("system:node:")
        wanted = {NameOID.COMMON_NAME: f"system:node:{node}", NameOID.ORGANIZATION_NAME: "system:nodes"}
        if node not in self.rows or subject != sorted(
            (oid.dotted_string, text) for oid, text in wanted.items()
        ):
            return "its subject is not a node of the inventory"

        client = spec["signerName"] == _CLIENT
        with_token = client and f"system:bootstrappers:kubegen:{node}" in spec.get("groups", ())
        if spec["username"] != user and not with_token:
            return f"it does not come from {node}"
        own = [
            x509.DNSName(node),
            *(x509.IPAddress(ip_address(each)) for each in self.rows[node]["addresses"]),
        ]
        if others := asked - set(() if client else own):
            return f"{', '.join(sorted(str(name.value) for name in others))} is not {node}'s"
        return None
