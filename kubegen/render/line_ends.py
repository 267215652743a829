"""Guard against `core.autocrlf`. Only modules/ must be exact: a carriage return breaks scripts."""

from kubegen.cluster import lock
from kubegen.support import files

ATTRIBUTES = ".gitattributes"

# modules/ has its own, since the output folder may have one of the user's already.
SEEDS = {
    ATTRIBUTES: f"""\
# git must not convert the line ends of what kubegen writes.
/{lock.FILE} text eol=lf
/flake.* text=auto eol=lf
/hosts/** text=auto eol=lf
/tofu/** text=auto eol=lf
keys*.age binary
""".encode(),
    f"modules/{ATTRIBUTES}": b"# A carriage return would break these scripts.\n* text=auto eol=lf\n",
}


def is_current(path: str, present: bytes | None, wanted: bytes) -> bool:
    return present == wanted or (not path.startswith("modules/") and as_written(present) == wanted)


def as_written(content: bytes | None) -> bytes | None:
    return content and files.with_unix_line_ends(content)
