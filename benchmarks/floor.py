"""The least that a first render must do: `floor.py FOLDER CERTIFICATES FILES`.

It imports the same libraries, makes that many P-256 keys and certificates, and writes that many files.
"""

import datetime
import os
import sys

import click  # noqa: F401
import jinja2  # noqa: F401
import yaml  # noqa: F401
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import BaseModel  # noqa: F401

FILES_PER_FOLDER = 5  # as in the output and the store


def main(folder: str, certificates: int, files: int) -> None:
    start = datetime.datetime.now(datetime.UTC)
    signer = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ca")])
    contents = []
    for number in range(certificates):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"leaf-{number}")])
        builder = x509.CertificateBuilder().issuer_name(issuer).subject_name(subject)
        builder = builder.public_key(key.public_key()).serial_number(x509.random_serial_number())
        builder = builder.not_valid_before(start).not_valid_after(start + datetime.timedelta(days=365))
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        contents.append(builder.sign(signer, hashes.SHA256()).public_bytes(pem))
        contents.append(key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, plain))
    for number in range(files):
        if number % FILES_PER_FOLDER == 0:
            os.makedirs(f"{folder}/{number // FILES_PER_FOLDER}")  # noqa: PTH103
        with open(f"{folder}/{number // FILES_PER_FOLDER}/{number}", "wb") as file:  # noqa: PTH123
            file.write(contents[number % len(contents)])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
