"""A `Cluster` in, files out; and the job that writes them, with their keys, safely."""
