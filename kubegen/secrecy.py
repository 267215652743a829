"""Tell secrets from other text, by their form or by the name that they stand under.

`find` refuses an inventory, so it needs to be sure. `suspects` only keeps `import` from copying a value,
so in doubt it says yes. `masked` takes secrets out of messages and logs.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

Path = tuple[str | int, ...]
Entry = tuple[str | int, object, str | None]

MARK = "[removed]"


class Public(str):
    """The author of this text has tagged it `!public`."""


def _either(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# Each matches the secret and nothing around it.
_FORMS = _either(
    r"(?s:-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?=.{0,200}?[A-Za-z0-9+/]{20})"
    r".*?(-----END [A-Z ]+-----|\Z))",
    r"AGE-SECRET-KEY-1\w+",
    r"\beyJ[\w-]{8,}\.[\w-]+\.[\w-]+",  # a JSON Web Token
    r"\b(tskey-|gh[opsu]_|github_pat_|glpat-|xox[abp]-)[\w-]{8,}",
    r"(?<=hooks\.slack\.com/services/)T\w+/B\w+/\w{20,}",
    r"(?<=Bearer )(?=[\w.~+/=-]*\d)[\w.~+/=-]{8,}",
    # A URL may hold a user with a password, a token in the user's place, or a token in the query.
    r"(?<=://)[^\s/@:]{0,200}:(?!\d+/|[$<%]?[{(<]|\$[A-Z_]+@|%s@)[^\s\"']{1,200}?(?=@(?!sha256:)[^\s@/]*(?![^\s/]))",
    r"(?<=://)(?=[a-zA-Z_-]{0,200}\d)[\w-]{20,200}(?=@)",
    r"(?:(?<=[?&_]token=)|(?<=[?&]password=))\w[^\s&\"']*",
)
# A log may also hold a line of a key whose beginning is cut off, and any bootstrap or bearer token.
_TRACES = _either(
    r"(?s:-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.{0,9000}?-----END [A-Z ]+-----)",
    r"(?<= )(?![0-9a-f]{64})[A-Za-z0-9+/]{64}(?=\n)",
    r"(?<![\w.-])[a-z0-9]{6}\.[a-z0-9]{16}(?![\w-]|\.\w)",
    r"(?<=Bearer )[\w.~+/=-]{8,}",
)

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase)|\b(pass|pwd?|psk|requirepass|masterauth)|token|\bkey base"
    r"|\b(api|app|auth|account|encryption|licen[cs]e|master|private|secret|secret access|signing) ?key"
    r"|\b(api|app|client|cookie|hmac|jwt|session|shared|signing) ?secret)$"
)
# Under such a name stands the name of a Secret, or of one of its keys.
_REFERRING = re.compile(r"\b(existing|ref|refs|mapping|secret keys)\b|selector")
_HARMLESS_NAMES = re.compile(r"^(proxy|fastcgi|grpc|uwsgi) pass$|initial cluster token$")  # of nginx and etcd
_NO_SECRET = _either(
    r"(?i:|~|null|none|nil|true|false|yes|no|on|off|simple|jwt,.*|\d{1,3}|(\d+[hms])+|\*+)",
    r"(?s:.*(\{\{|\$[{(]|\$__|%[({]).*)|<.*>|%s|__\w+__",  # filled in later
    r"\$[A-Z_][A-Z0-9_]*|\$\d|\$[\w-]+[.:][\w.:-]+",  # a variable
    r"(\.{0,2}/[\w.-]+){2,}/?|(file|env|vault|secret|ref\+\w+):\S+|https?://\S+|ENC\[.*",  # kept elsewhere
    r"(?s:-----BEGIN .*)",  # its form tells whether there is a key in it
)
_SETTING = re.compile(
    r"(?m)(?<![\w.$/{-])(?P<name>[\w.-]{2,80})(?:=|[\"']?[ \t]{0,40}[=:][ \t]{1,40}(?=\S+[ \t]*$)"
    r"|(?<=requirepass) +)"
    r"[\"']?(?P<value>[^\s\"'`,;\\]+)"
)
_CODE = re.compile(r".*[][(){}<>|$].*|[a-z_]+(\.[a-zA-Z_]+)+|[=>&*!].*")
_COMMENT = re.compile(r"(?m)^[ \t]*(#|;|//).*")
_SECRET_AS_TEXT = re.compile(
    r"(?ms)^kind: Secret$(?:(?!^---).){0,2000}?^(data|stringData):\n +\S+: +[\"']?\w"
)


def find(data: object, *, by_name: bool = True) -> Iterator[Path]:
    """Yield the place of each secret. Without `by_name`, only its form tells one."""
    return _find(data, (), "" if by_name else None, set())


def _find(data: object, path: Path, name: str | None, seen: set[int]) -> Iterator[Path]:
    """Search `data`, which stands under `name`. That is None where names say nothing."""
    if isinstance(data, str):
        if not isinstance(data, Public) and _is_secret(data, name):
            yield path
    elif isinstance(data, dict | list) and id(data) not in seen:
        seen.add(id(data))  # an alias is looked at once
        if isinstance(data, dict) and name is not None:
            yield from ((*path, *inner) for inner in _in_secret_object(data, data.get("kind")))
        for key, item, item_name in _named(data, name):
            yield from _find(item, (*path, key), item_name, seen)


def _named(data: dict[str, object] | list[object], name: str | None) -> Iterator[Entry]:
    """Yield each key or index, its item, and the name that the item stands under."""
    if isinstance(data, list):
        before: object = ""
        for index, item in enumerate(data):
            follows_flag = isinstance(before, str) and re.fullmatch(r"--?[\w.-]+", before)
            is_value = follows_flag and isinstance(item, str) and not item.startswith("-")
            yield index, item, name if name is None else str(before) if is_value else ""
            before = item
    elif data.get("kind") != "CustomResourceDefinition":  # whose examples and defaults are nobody's secrets
        ignores_names = name is None or bool(_REFERRING.search(_words(name)))
        refers = any(map(data.get, ("secretName", "remoteRef", "existingSecret", "name")))
        for key, item in data.items():
            if ignores_names or key == "encryptedData" or (refers and key == "secretKey"):
                yield key, item, None
            elif key == "auth" and name == "auth":  # a login, as containerd takes it
                yield key, item, "password"
            elif key == "value" and isinstance(data.get("name"), str):
                yield key, item, str(data["name"])
            else:
                yield key, item, key


def _in_secret_object(data: Mapping[str, object], kind: object) -> Iterator[Path]:
    if kind == "SecretList" and isinstance(items := data.get("items"), list):
        for index, item in enumerate(items):
            if isinstance(item, dict):
                yield from (("items", index, *inner) for inner in _in_secret_object(item, "Secret"))
    for part in ("data", "stringData") if kind == "Secret" else ():
        for key, value in entries.items() if isinstance(entries := data.get(part), dict) else ():
            if not (isinstance(value, Public) or re.fullmatch(r"|\{\{[^\n]*\}\}|ENC\[.*", str(value))):
                yield part, key


def _is_secret(text: str, name: str | None) -> bool:
    if name and _is_literal_under(name, text):
        return True
    if len(text) < 4:
        return False
    if "\n" in text:
        text = _COMMENT.sub("", text)
    return bool(
        _FORMS.search(text) or (name is not None and (any(_settings(text)) or _SECRET_AS_TEXT.search(text)))
    )


def _is_literal_under(name: str, value: str) -> bool:
    if not _is_secret_name(name) or _NO_SECRET.fullmatch(value.strip()):
        return False
    # `secretKey: admin-password` and `userSecretKey: user` name an entry of a Secret.
    is_word = re.fullmatch(r"[a-zA-Z._-]+", value) and _words(name).endswith(("key", "secret"))
    return not (is_word and (_is_secret_name(value) or "." in value or name.endswith("SecretKey")))


@lru_cache(4096)
def _is_secret_name(name: str) -> bool:
    words = _words(name)
    sounds_secret = _SECRET_NAME.search(words) or name.endswith("_SECRET")
    return bool(sounds_secret) and not (_REFERRING.search(words) or _HARMLESS_NAMES.search(words))


@lru_cache(4096)
def _words(name: str) -> str:
    return " ".join(_WORDS.findall(name[-200:])).lower()


def _settings(text: str) -> Iterator[tuple[int, int]]:
    """Yield where text such as `DB_PW=x`, `--token=x` or `password: x` has its secret."""
    for match in _SETTING.finditer(text):
        if _is_literal_under(match["name"], match["value"]) and not _CODE.fullmatch(match["value"]):
            yield match.span("value")


def holds_pem_key(content: bytes) -> bool:
    return b"PRIVATE KEY-----" in content


def holds_private_key(content: bytes) -> bool:
    """Return whether a file holds a private key of SSH, TLS or age, or only the beginning of one."""
    return holds_pem_key(content) or b"AGE-SECRET-KEY-" in content


def masked(text: str) -> str:
    """Take secrets out of kubegen's own sentences, in which `password: ...` is no setting."""
    return _FORMS.sub(MARK, text)


def censored(text: str, known: Iterable[str] = ()) -> str:
    """Take secrets, and each of the `known` ones, out of text from elsewhere, such as a log."""
    # Each is looked for in the text as it came, since taking one out may cut another in two.
    patterns = [_FORMS, _TRACES, *(re.compile(re.escape(secret)) for secret in known if secret in text)]
    spans = [*_settings(text), *(match.span() for pattern in patterns for match in pattern.finditer(text))]
    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            kept += [text[position:start], MARK]
        position = max(position, end)
    return "".join([*kept, text[position:]])


_SUSPECT_NAME = re.compile(
    r"(?i)pass(word|wd|phrase)|secret|token|credential|private|licen[cs]e|vault"
    r"|(pass|pwd?|keys?|auth|creds?|dsn|salt|seed|psk|cookie|webhook.?url|connection.?string)$"
)
_SUSPECT_TEXT = _either(
    r"PRIVATE KEY|\$ANSIBLE_VAULT|ENC\[|AGE-SECRET-KEY",
    r"tskey-|\bgh[opsu]_|\bglpat-|\bxox[abp]-|\bAKIA[A-Z0-9]",
    r"://[^\s]*@|^[^\s/:@]+:[^\s@]+@|hooks\.slack\.com|/api/webhooks/",  # log-ins in URLs
    r"\beyJ[\w-]{8}|\$(2[aby]|apr1|[156y])\$|\b(Bearer|Basic) \S",  # tokens and hashes
    r"(?i:(pass(word|wd)?|secret|token|[_?&-]key|apikey|sig)[\"']?\s*[=:]\s*(?!(true|false)\b)\S)",
    r"(?i:--[\w-]{0,40}(password|secret|token|key)(\s|$))",
)
_RANDOM = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])([A-Za-z0-9+/=]{24,}|(?=.*[a-z])(?=.*[A-Z])[\w-]{24,})")
_HARMLESS = re.compile(r"(?i)|true|false|([0-9]+[hms])+")


def suspects_text(text: str) -> bool:
    return bool(_SUSPECT_TEXT.search(text)) or censored(text) != text


def is_ansible_vault(text: str) -> bool:
    return text.startswith("$ANSIBLE_VAULT")


def suspects_name(name: str) -> bool:
    return name != "topologyKey" and (bool(_SUSPECT_NAME.search(name)) or _is_secret_name(name))


def suspects(data: object, *names: str) -> bool:
    """Return whether `data` may hold a secret. `names` are the keys above it."""
    if isinstance(data, list):
        return any(suspects(item, *names, name or "") for _, item, name in _named(data, ""))
    if isinstance(data, dict):
        is_secret_object = data.get("kind") in ("Secret", "SecretList")
        if is_secret_object or suspects(data.get("value"), str(data.get("name", ""))):
            return True
        selects = "operator" in data or "effect" in data  # then `key` is that of a label or a taint
        return any(
            suspects_text(key) or suspects(inner, *names, "" if selects and key == "key" else key)
            for key, inner in data.items()
        )
    if data is None or _HARMLESS.fullmatch(text := str(data)):
        return False
    return any(map(suspects_name, names)) or suspects_text(text) or bool(_RANDOM.fullmatch(text.strip()))
