"""How one Airlock process is set up. Each setting is a flag and an AIRLOCK_ variable."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from airlock.domain.roles import GroupRole
from airlock.domain.tls import TlsFiles


@dataclass(frozen=True, kw_only=True)
class Settings:
    contracts: Path | None = None
    state: Path = Path(".airlock")
    tenant: str | None = None
    kafka: str | None = field(default=None, repr=False)
    kafka_compression: str | None = None
    database_url: str | None = field(default=None, repr=False)
    clickhouse_url: str | None = field(default=None, repr=False)
    url: str | None = None
    key: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    host: str = "127.0.0.1"
    port: int = 8700
    metrics_port: int | None = None
    public_url: str | None = None
    session_lasts: timedelta = timedelta(hours=12)
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = field(default=None, repr=False)
    oidc_roles: tuple[GroupRole, ...] = ()
    oidc_groups_claim: str = "groups"
    oidc_name_claim: str | None = None
    oidc_scopes: str | None = None
    grant_keys: str | None = field(default=None, repr=False)
    topic_prefix: str = "airlock"
    partitions: int = 2
    replicas: int | None = None
    topic_retention: timedelta = timedelta(days=14)
    lease: timedelta = timedelta(seconds=30)
    remember: timedelta = timedelta(days=30)
    max_waiting: int = 100_000
    monitor_timeout: timedelta = timedelta(minutes=2)
    learning_cpu: float = 0.25
    alert_webhook: str | None = field(default=None, repr=False)
    alert_secret: str | None = field(default=None, repr=False)
    alert_slack: str | None = field(default=None, repr=False)
    log_level: str = "info"

    @property
    def tls(self) -> TlsFiles:
        """For `url`, `alert_webhook` and `oidc_issuer`. Some may be public, so the default authorities count too."""
        return TlsFiles(self.ca_file, self.cert_file, self.key_file, also_trusts_defaults=True)
