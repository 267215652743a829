"""Ask a server on this node or on a peer, and never through a proxy."""

import ssl
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit


def get(url: str, *, ca: Path | None = None, authorization: str = "", timeout: float = 5) -> bytes | None:
    """Return the body, or None if the request fails. Without a CA, any certificate is accepted."""
    parts, context = urlsplit(url), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    connection = HTTPConnection(parts.netloc, timeout=timeout)
    try:
        if ca:
            context.load_verify_locations(ca)
        else:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if parts.scheme == "https":
            connection = HTTPSConnection(parts.netloc, timeout=timeout, context=context)
        connection.request(
            "GET", parts.path, headers={"Authorization": authorization} if authorization else {}
        )
        response = connection.getresponse()
        return response.read() if response.status < 400 else None
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()
