"""Tokens for Kafka. tests/deploy/test_running.py signs in with them at a real broker."""

import asyncio
import os
import threading
from base64 import urlsafe_b64decode
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import aiokafka.conn
import pytest

from airlock.adapters.bus.kafka import tokens
from airlock.adapters.bus.kafka.brokers import brokers_at
from airlock.adapters.bus.kafka.tokens import NoToken, Tokens
from airlock.adapters.oauth import Token
from airlock.domain.errors import UsageError

OAUTH = "sasl_ssl://client:s3cret@b:9093?mechanism=OAUTHBEARER"
MSK = "sasl_ssl://b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098?mechanism=AWS_MSK_IAM"


def test_a_token_is_renewed_at_half_of_its_life_and_serves_while_that_fails(monkeypatch):
    monkeypatch.setattr(tokens, "_WAIT_WITH_A_SPARE", 60)
    clock, answers = SimpleNamespace(now=0), ["first", "second", None, None, "third", "fourth"]

    def fetch():
        if value := answers.pop(0):
            return Token(value, 100)
        raise UsageError("its token_url answered 503")

    kept = Tokens(fetch, {}, lambda: clock.now)

    def at(seconds):
        clock.now = seconds
        return asyncio.run(kept.token())

    assert [at(0), at(49), at(50), at(100), at(101)] == ["first", "first", "second", "second", "second"]
    with pytest.raises(NoToken, match="answered 503"):
        at(150)
    assert at(160) == "third"
    kept.refused()
    assert at(165) == "fourth"


def test_connections_share_one_fetch_and_the_loop_goes_on_meanwhile():
    may_answer, asked = threading.Event(), []

    def fetch():
        asked.append(1)
        return Token("t" if may_answer.wait(5) else "the-loop-was-blocked", 100)

    async def connect():
        kept = Tokens(fetch, {})
        waiting = [asyncio.create_task(kept.token()) for _ in range(5)]
        await asyncio.sleep(0)
        waiting.pop().cancel()
        may_answer.set()
        return await asyncio.gather(*waiting)

    assert (asyncio.run(connect()), asked) == (["t"] * 4, [1])


def test_extensions_go_to_the_broker_with_the_token(api):
    api.answers({"access_token": "t0ken"})
    brokers = brokers_at(f"{OAUTH}&token_url={api.url}&extension_logicalCluster=lkc-1&extension_identityPoolId=pool-2")

    sent, _ = asyncio.run(aiokafka.conn.OAuthAuthenticator(sasl_oauth_token_provider=brokers.tokens).step(None))

    assert sent == b"n,,\x01auth=Bearer t0ken\x01logicalCluster=lkc-1\x01identityPoolId=pool-2\x01\x01"
    assert "s3cret" not in repr(brokers)


def test_msk_gets_a_request_signed_for_the_region_in_its_name(monkeypatch, tmp_path):
    pytest.importorskip("aws_msk_iam_sasl_signer", reason="install airlock[msk]")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    with pytest.raises(NoToken, match="no AWS credentials were found"):
        asyncio.run(brokers_at(MSK).tokens.token())
    with pytest.raises(UsageError, match="needs the cluster's region"):
        brokers_at("sasl_ssl://b:9098?mechanism=AWS_MSK_IAM")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")

    brokers = brokers_at(MSK)
    signed = urlsplit(urlsafe_b64decode(asyncio.run(brokers.tokens.token()) + "==").decode())

    query = parse_qs(signed.query)
    assert (brokers.mechanism, signed.hostname) == ("OAUTHBEARER", "kafka.eu-west-1.amazonaws.com")
    assert (query["Action"], query["X-Amz-Credential"][0][:7]) == (["kafka-cluster:Connect"], "MADEUP/")


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        (OAUTH, "needs a token_url"),
        ("sasl_ssl://b:9093?mechanism=OAUTHBEARER&token_url=https://a.example", "CLIENT_ID:CLIENT_SECRET"),
        (f"{OAUTH}&token_url=https://a.example&extension_auth=x", "an extension has"),
        (f"{OAUTH}&token_url=https://a.example&extension_pool=a%01b", "an extension has"),
        (f"{OAUTH}&token_uri=https://a.example", "did you mean token_url"),
        ("sasl_ssl://user:s3cret@b:9093?scope=kafka", "scope goes with mechanism=OAUTHBEARER"),
        (MSK.replace("sasl_ssl", "sasl_plaintext"), "takes TLS and no user"),
    ],
)
def test_an_address_that_cannot_work_is_refused_without_its_secret(written, fault):
    with pytest.raises(UsageError, match=fault) as refused:
        brokers_at(written)

    assert "s3cret" not in str(refused.value)
