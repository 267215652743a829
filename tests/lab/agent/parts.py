"""What the tests' charts are made of."""

from .harness import item

NAME = "{{ .Release.Name }}"
PASSWORD = item("Secret", NAME, None, data={"word": "{{ randAlphaNum 12 }}"})
WORD = item("ConfigMap", NAME, None, data={"word": "{{ .Values.word }}"})
INVALID = item("ConfigMap", "invalid", None, data={"no spaces": "in keys"})


def hook(name, events):
    return item("ConfigMap", name, None) | {
        "metadata": {"name": name, "annotations": {"helm.sh/hook": events}}
    }
