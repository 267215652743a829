"""Block a removed node, whose kubelet could register again with its irrevocable certificate."""

import json

from kubegen.operation.kubectl import Api

_LABEL = "kubegen.io/removed"
_KINDS = "validatingadmissionpolicybindings,validatingadmissionpolicies"


def block(api: Api, node: str) -> None:
    name = f"kubegen-removed-{node}"
    common = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "metadata": {"name": name, "labels": {_LABEL: node}},
    }
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodes"]}
    refusal = {
        "expression": f"object.metadata.name != {json.dumps(node)}",
        "message": f"{node} was removed. To let it in again, run `kubegen deploy` or `kubegen keys push`.",
    }
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]}
    binding = {"policyName": name, "validationActions": ["Deny"]}
    items = [
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    api.kubectl("apply", "--server-side", "--filename=-", stdin=listing.encode())


def blocked(api: Api) -> set[str]:
    return {item["metadata"]["labels"][_LABEL] for item in api.items(_KINDS, f"--selector={_LABEL}")}


def unblock(api: Api, node: str) -> None:
    api.kubectl("delete", _KINDS, f"--selector={_LABEL}={node}")
