"""One YAML inventory in; a NixOS flake, its keys and a Kubernetes cluster out."""

__version__ = "0.1.0"
