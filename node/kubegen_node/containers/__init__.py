"""Prepare the container runtime and the kubelet."""
