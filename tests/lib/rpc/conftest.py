import datetime
import importlib
import ipaddress
import pkgutil

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message_factory import GetMessageClass

from npuscope import v1
from npuscope.rpc.service import Service


def _empty_answer(method):
    answer = GetMessageClass(method.output_type)()
    return lambda _: (each for each in [answer]) if method.server_streaming else answer


@pytest.fixture(scope="session")
def every_service():
    """Each service of the API, with handlers that return an empty answer."""
    names = [module.name for module in pkgutil.iter_modules(v1.__path__) if module.name.endswith("_pb2")]
    files = [importlib.import_module(f"npuscope.v1.{name}").DESCRIPTOR for name in names]
    return [
        Service(service, {method.name: _empty_answer(method) for method in service.methods})
        for file in files
        for service in file.services_by_name.values()
    ]


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """Issues a certificate for loopback, and returns its file and its key's. An authority signs its own."""
    folder, keys = tmp_path_factory.mktemp("certificates"), {}

    def issue(name, authority="authority"):
        paths = folder / f"{authority}-{name}.pem", folder / f"{authority}-{name}.key"
        if paths[0].exists():
            return paths
        key, signer = (keys.setdefault(owner, ec.generate_private_key(ec.SECP256R1())) for owner in (name, authority))
        subject, issuer = (x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, text)]) for text in (name, authority))
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        built = (
            x509.CertificateBuilder(
                issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
            )
            .add_extension(x509.BasicConstraints(ca=name == authority, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(signer, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        paths[0].write_bytes(built.public_bytes(pem))
        paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return paths

    return issue
