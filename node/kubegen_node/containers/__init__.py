"""Prepares the container runtime and the kubelet."""
