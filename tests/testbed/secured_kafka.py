"""Kafka as a company runs it: TLS, SASL, and nothing allowed without an ACL. It never runs in a container."""

import asyncio
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, urlencode

from aiokafka.conn import create_conn
from aiokafka.protocol.admin import CreateAclsRequest

from tests.testbed.certificates import Authority, certificate
from tests.testbed.kafka import SHORT_LIVED, LocalKafka, require_jars
from tests.testbed.ports import free_port
from tests.testbed.tokens import AUDIENCE, TokenIssuer

PASSWORD = "s3cret:with@odd/signs?"
_MAY_READ = "org.apache.kafka.sasl.oauthbearer.allowed.urls"

# Their numbers in Kafka's protocol.
_RESOURCES = {"Topic": 2, "Group": 3}
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Alter": 7, "DescribeConfigs": 10}
_LITERAL, _PREFIXED, _ALLOW = 3, 4, 3


@contextmanager
def secured_kafka(users):
    """Each user has PASSWORD, by SCRAM-SHA-512 or PLAIN. OAUTHBEARER takes the tokens of the broker's `issuer`.

    `mutual_port` has no SASL, and asks for a certificate from the authority `clients`.
    """
    require_jars()
    with TemporaryDirectory(prefix="airlock-kafka-") as folder, SecuredKafka(Path(folder), users) as broker:
        yield broker


class SecuredKafka(LocalKafka):
    def __init__(self, folder, users):
        self._users = users
        self._own_port, self.port, self.mutual_port = free_port(), free_port(), free_port()
        self.issuer, self.clients = TokenIssuer(folder), Authority(folder, "clients")
        self.authority, key = certificate(folder, "kafka")
        self._keystore = folder / "keystore.pem"
        self._keystore.write_text(key.read_text() + self.authority.read_text())
        scram = [f"--add-scram=SCRAM-SHA-512=[name={user},password={PASSWORD}]" for user in users]
        super().__init__(
            folder, self._own_port, [*SHORT_LIVED, f"-D{_MAY_READ}={self.issuer.keys.as_uri()}"], self._secured, scram
        )

    def url(self, user, password=PASSWORD, host="127.0.0.1", **options):
        query = urlencode({"ca": self.authority} | options)
        return f"sasl_ssl://{user}:{quote(password, safe='')}@{host}:{self.port}?{query}"

    def allow(self, user, operation, resource, name):
        """A name that ends in * is a prefix."""
        pattern = _PREFIXED if name.endswith("*") else _LITERAL
        acl = _RESOURCES[resource], name.removesuffix("*"), pattern, f"User:{user}", "*", _OPERATIONS[operation]

        async def create():
            connection = await create_conn("127.0.0.1", self._own_port)
            try:
                return await connection.send(CreateAclsRequest(*acl, _ALLOW))
            finally:
                await connection.close()

        [(code, message)] = asyncio.run(create()).creation_responses
        assert code == 0, message

    def _secured(self, usual):
        listener = f",SASL_SSL://127.0.0.1:{self.port},SSL://127.0.0.1:{self.mutual_port}"
        modules, oauth = "org.apache.kafka.common.security", "listener.name.sasl_ssl.oauthbearer"
        passwords = " ".join(f'user_{user}="{PASSWORD}"' for user in self._users)
        return usual | {
            "listeners": usual["listeners"] + listener,
            "advertised.listeners": usual["advertised.listeners"] + listener,
            "listener.security.protocol.map": usual["listener.security.protocol.map"] + ",SASL_SSL:SASL_SSL,SSL:SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._keystore,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN,OAUTHBEARER",
            f"{oauth}.sasl.jaas.config": f"{modules}.oauthbearer.OAuthBearerLoginModule required;",
            f"{oauth}.sasl.server.callback.handler.class": f"{modules}.oauthbearer.OAuthBearerValidatorCallbackHandler",
            f"{oauth}.connections.max.reauth.ms": 3_600_000,  # with any limit, a session also ends with its token
            "sasl.oauthbearer.jwks.endpoint.url": self.issuer.keys.as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "listener.name.ssl.ssl.client.auth": "required",
            "listener.name.ssl.ssl.truststore.type": "PEM",
            "listener.name.ssl.ssl.truststore.location": self.clients.file,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {passwords};",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",  # the broker itself, and `allow`, on the plain listener
        }
