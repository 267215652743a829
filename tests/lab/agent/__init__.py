"""The agent against a real API server and Helm. Its tests share one cluster."""
