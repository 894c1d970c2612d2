"""`[server]`, `[limits]` and `[storage]`."""

from ipaddress import ip_network
from typing import Annotated

from pydantic import AfterValidator, Field, IPvAnyNetwork

from vaiven.core.formats import FileType
from vaiven.core.settings.base import EnvName, SettingsTable, Url
from vaiven.core.settings.origins import validate_public_url


class ServerSettings(SettingsTable):
    public_url: Annotated[Url, AfterValidator(validate_public_url)] | None = None
    """The URL that users open: the allowed Host, and the base of links and webhooks. Absent: only
    loopback names are served."""
    trusted_proxies: tuple[IPvAnyNetwork, ...] = (ip_network("127.0.0.0/8"), ip_network("::1"))
    """The proxies whose `X-Forwarded-For`, or else `X-Real-IP` or `Forwarded`, is trusted."""
    allowed_private_networks: tuple[IPvAnyNetwork, ...] = ()
    """Private or loopback networks from which a caller may have a file fetched by URL."""
    metrics_token_env: EnvName | None = None
    """The variable that holds the bearer token for `/metrics`. Absent: no metrics are served."""
    drain_seconds: float = Field(20, ge=0)
    """How long running replies may take to finish after SIGTERM."""


class LimitSettings(SettingsTable):
    text_characters: int = Field(100_000, gt=0)
    """The maximum length of a message's text."""
    image_mb: float = Field(10, gt=0)
    """The largest image."""
    audio_mb: float = Field(25, gt=0)
    """The largest audio file or recording."""
    video_mb: float = Field(50, gt=0)
    """The largest video."""
    document_mb: float = Field(25, gt=0)
    """The largest document."""
    file_mb: float = Field(25, gt=0)
    """The largest file of any other type."""
    active_conversations: int = Field(2000, gt=0)
    """Conversations that one server answers at once. Past this, a new turn gets 503."""
    pending_reads: int = Field(200, gt=0)
    """Files that one server reads or queues at once. Past this, an upload gets 503."""
    event_streams: int = Field(20_000, gt=0)
    """Open event streams on one server. Past this, a new one gets 503."""

    def get_max_bytes(self, file_type: FileType) -> int:
        return int(getattr(self, f"{file_type}_mb") * 2**20)


class StorageSettings(SettingsTable):
    database: str | None = Field(None, pattern=r"^postgres(ql)?://")
    """A `postgresql://` URL. Absent: SQLite in the data directory."""
    files: str | None = Field(None, pattern=r"^s3://[^/]")
    """`s3://bucket/prefix`. Absent: the data directory."""
    events: str | None = Field(None, pattern=r"^rediss?://")
    """A `redis://` URL, for Redis or Valkey. Absent: an in-process bus."""
    database_password_env: EnvName | None = None
    """The variable that holds the database's password."""
    events_password_env: EnvName | None = None
    """The variable that holds the Redis password."""
    s3_endpoint: Url | None = None
    """The endpoint URL of an S3 service other than Amazon's."""
    s3_region: str = "us-east-1"
    """The bucket's region."""
    s3_access_key_env: EnvName = "AWS_ACCESS_KEY_ID"
    """The variable that holds the S3 access key."""
    s3_secret_key_env: EnvName = "AWS_SECRET_ACCESS_KEY"
    """The variable that holds the S3 secret key."""
    retention_days: float | None = Field(None, gt=0)
    """Delete a conversation this long after its last activity. Absent: keep everything."""
