from kubegen.cluster import Distribution

__all__ = ["Distribution"]
