"""A broker that asks for credentials and checks access rules, and the certificates that go with it."""

import base64
import json
import re
import time
from contextlib import closing

import trustme
from aiokafka.protocol.admin import CreateAclsRequest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from jitney_core.bus.kafka.access import Access
from jitney_core.bus.kafka.channel import BrokerAddress, Channel
from jitney_core.settings.operations import KafkaSettings
from tests.support.servers import KafkaCluster, free_port
from tests.support.servers.kafka import QUICK_JVM
from tests.support.servers.process import HOST

PASSWORD = "hunter2-of-the-tests"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

_RESOURCES = {"topic": 2, "group": 3}
_OPERATIONS = {"Read": 3, "Write": 4, "Describe": 8}
_LITERAL, _PREFIXED, _ALLOW = 3, 4, 3


class Certificates:
    def __init__(self, folder):
        authority = trustme.CA()
        self.ca, self.other_ca, self.server, self.client = (folder / f"{name}.pem" for name in "abcd")
        authority.cert_pem.write_to_path(self.ca)
        trustme.CA().cert_pem.write_to_path(self.other_ca)
        server = authority.issue_cert(HOST)
        key = load_pem_private_key(server.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())  # The only form that Java reads.
        self.server.write_bytes(pkcs8 + server.cert_chain_pems[0].bytes())
        authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(self.client)


def token_for(user, seconds=600):
    """Unsigned, which is what a broker takes when it is given no identity provider."""
    parts = [{"alg": "none"}, {"sub": user, "iat": int(time.time()) - 900, "exp": int(time.time()) + seconds}]
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class GuardedKafka(KafkaCluster):
    """`url` is open to all, `sasl_url` wants SASL over TLS, and `mutual_url` a certificate. `admin` may do anything."""

    format_options = tuple(f"--add-scram=SCRAM-SHA-{bits}=[name=admin,password={PASSWORD}]" for bits in (256, 512))

    def __init__(self, certificates, users):
        super().__init__(jvm=[*QUICK_JVM, "-Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info"])
        (broker,) = self.brokers
        ports = {"PLAINTEXT": broker.port, "SASL_SSL": free_port(), "SSL": free_port()}
        self.sasl_url, self.mutual_url = (f"kafka://{HOST}:{ports[name]}" for name in ("SASL_SSL", "SSL"))
        listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())
        accounts = " ".join(f'user_{user}="{PASSWORD}"' for user in ("admin", *users))
        modules = {
            "plain": f"plain.PlainLoginModule required {accounts}",
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
        }
        self._config |= {
            "listeners": f"{listeners},CONTROLLER://{HOST}:{broker.controller_port}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)]),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificates.server,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates.ca,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^.*$/admin/",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin",
        }
        for name, module in modules.items():
            self._config[f"listener.name.sasl_ssl.{name}.sasl.jaas.config"] = (
                f"org.apache.kafka.common.security.{module};"
            )

    def denials(self):
        """Each user, operation and resource that the broker has refused."""
        entry = r"User:(\w+) is Denied operation = (\w+) .* resource = \w+:LITERAL:(\S+)"
        return set(re.findall(entry, self.brokers[0].log.read_text()))

    async def allow(self, user, operation, kind, name):
        """A name that ends with a dot is a prefix."""
        pattern = _PREFIXED if name.endswith(".") else _LITERAL
        request = CreateAclsRequest(
            _RESOURCES[kind], name, pattern, f"User:{user}", "*", _OPERATIONS[operation], _ALLOW
        )
        with closing(
            Channel(BrokerAddress(HOST, self.brokers[0].port), Access(KafkaSettings()), "tests", 30)
        ) as channel:
            assert [code for code, _ in (await channel.ask(request)).creation_responses] == [0]
