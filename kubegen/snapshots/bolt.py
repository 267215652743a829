"""Read the keys of an etcd snapshot, so that one can be judged on a machine without etcd.

A snapshot is a bbolt file: a B+ tree of pages. Its bucket `key` maps each revision to a protobuf KeyValue.
"""

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

_MAGIC = 0xED0CDAED
_BRANCH = 1
_HEADER = struct.Struct("<QHHI")  # id, flags, count, overflow
_META = struct.Struct("<IIIIQQQQQ")  # magic, version, page size, flags, root, sequence, free list, end, txid
_BRANCH_ENTRY = struct.Struct("<IIQ")  # offset, key size, page
_LEAF_ENTRY = struct.Struct("<IIII")  # flags, offset, key size, value size
_BUCKET = struct.Struct("<QQ")  # root, sequence


class Change(NamedTuple):
    revision: int
    key: bytes
    value: bytes | None
    """It is None where the key was deleted."""


def history(data: bytes | mmap) -> Iterator[Change]:
    """Yield every change that has not been compacted, oldest first. Raise ValueError for any other file."""
    try:
        magic, _, size, *_ = first = _META.unpack_from(data, _HEADER.size)
        if magic != _MAGIC:
            raise ValueError("it is not a bbolt file")
        newest = max(first, _META.unpack_from(data, size + _HEADER.size), key=lambda meta: meta[-1])
        bucket = dict(_entries(data, newest[4] * size, size))[b"key"]
        root, _ = _BUCKET.unpack_from(bucket)
        # A small bucket has its one page inline.
        entries = _entries(data, root * size, size) if root else _entries(bucket, _BUCKET.size, size)
        for revision, message in entries:
            fields = dict(_fields(message))
            # A restore that raises the revision leaves an empty entry there.
            value = fields.get(5, b"") if message and revision[17:] != b"t" else None
            yield Change(int.from_bytes(revision[:8]), fields.get(1, b""), value)
    except (struct.error, LookupError, RecursionError):
        raise ValueError("its structure is not etcd's") from None


def _entries(data: bytes | mmap, page: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    _, flags, count, _ = _HEADER.unpack_from(data, page)
    for index in range(count):
        at = page + _HEADER.size + index * _LEAF_ENTRY.size
        if flags & _BRANCH:
            yield from _entries(data, _BRANCH_ENTRY.unpack_from(data, at)[2] * size, size)
        else:
            _, offset, key_size, value_size = _LEAF_ENTRY.unpack_from(data, at)
            middle = at + offset + key_size
            yield data[at + offset : middle], data[middle : middle + value_size]


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the byte strings of a KeyValue, with their field numbers. All its other fields are integers."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, at = _varint(message, at)
        if tag & 7 == 2:
            yield tag >> 3, message[at : at + number]
            at += number


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if message[at - 1] < 0x80:
            return value, at
