"""The node's program defines the epoch of a set of keys."""

from kubegen_node.keys.epoch import FILE as FILE
from kubegen_node.keys.epoch import Epoch as Epoch
