"""Keep answers on disk under a digest of their question. One that is damaged or gone is simply not there."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_KEPT_SECONDS = 30 * 86400


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def read(key: str) -> Any:
    with suppress(OSError, TypeError, ValueError):
        checksum, answer = json.loads((file := _folder() / key).read_bytes())
        if checksum == digest(key, answer):
            with suppress(OSError):
                file.touch()
            return answer
    return None


def write(answers: dict[str, Any]) -> None:
    """Add these, and drop what has not been used for a month. The checksum makes up for any torn write."""
    with suppress(OSError):
        _folder().mkdir(0o700, parents=True, exist_ok=True)
        for key, answer in answers.items():
            (_folder() / key).write_text(json.dumps([digest(key, answer), answer]))
        for file in _folder().iterdir():
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubegen/evaluations"
