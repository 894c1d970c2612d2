"""Authenticates API keys, issues and verifies visitor tokens, and signs file URLs."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from itsdangerous import BadData, URLSafeSerializer
from msgspec import Struct, ValidationError, convert, to_builtins

from vaiven.core.errors import Refused
from vaiven.core.records import ANONYMOUS_PREFIX, USER_PREFIX, build_owner, generate_id
from vaiven.store import keys
from vaiven.store.database import Connection
from vaiven.store.store import Store
from vaiven.store.token_generations import get_token_generation

_OPERATOR_OWNER = "console:operator"
_OPERATOR_TOKEN_TTL_SECONDS = 3600
_ANONYMOUS_TOKEN_TTL_SECONDS = 30 * 86400
_MAX_TOKEN_CHARACTERS = 6000  # Proxies refuse a header line of 8 KB.
_URL_TTL_SECONDS = 24 * 3600


class Caller(Struct, frozen=True, omit_defaults=True):
    agent: str
    owner: str | None = None
    """Restricts a visitor to this owner's conversations. None for an API key: no restriction."""
    key: str | None = None
    """The id of the API key, or of the one that issued this visitor's token."""
    variables: dict[str, str] = {}
    expires_at: float = 0
    generation: int = 0
    """How many times this user had been deleted when the token was issued."""

    @property
    def anonymous(self) -> bool:
        return self.key is None


class VisitorToken(NamedTuple):
    token: str
    expires_at: float


def build_unauthorized_error(cause: str) -> Refused:
    return Refused("unauthorized", cause)


def _check_not_revoked(connection: Connection, visitor: Caller, key_id: str) -> None:
    # An archived key belongs to another agent name than its tokens do.
    if keys.get_active_key_agent(connection, key_id) not in (visitor.agent, keys.NO_AGENT):
        raise build_unauthorized_error("The API key that issued this token was revoked.")
    owner = visitor.owner or ""
    if owner.startswith(USER_PREFIX) and visitor.generation < get_token_generation(
        connection, visitor.agent, owner
    ):
        raise build_unauthorized_error("The user of this token was deleted.")


@dataclass(frozen=True)
class Credentials:
    _store: Store
    _token_serializer: URLSafeSerializer
    _url_serializer: URLSafeSerializer

    @classmethod
    async def open(cls, store: Store) -> Credentials:
        secret = await store.database.write(keys.get_or_create_secret, "signing")
        options = {"digest_method": hashlib.sha256}
        signers = (
            URLSafeSerializer(secret, salt, signer_kwargs=options) for salt in ("token", "link")
        )
        return cls(store, *signers)

    async def authenticate_bearer(self, bearer_token: str | None) -> Caller:
        if not bearer_token:
            raise build_unauthorized_error(
                "Send an API key or a visitor token as `Authorization: Bearer`."
            )
        read = self._store.database.read
        if bearer_token.startswith(keys.KEY_PREFIX):
            if agent := await read(keys.authenticate_key, bearer_token):
                return Caller(agent, key=keys.parse_key_id(bearer_token))
            raise build_unauthorized_error("This API key is unknown or was revoked.")
        try:
            visitor = convert(self._token_serializer.loads(bearer_token), Caller)
        except BadData, ValidationError:
            raise build_unauthorized_error(
                "This is not a valid API key or visitor token."
            ) from None
        if visitor.expires_at < self._store.clock():
            raise build_unauthorized_error("This visitor token has expired.")
        if visitor.key:
            await read(_check_not_revoked, visitor, visitor.key)
        return visitor

    def issue_anonymous_token(self, visitor: Caller) -> VisitorToken:
        expires_at = self._store.clock() + _ANONYMOUS_TOKEN_TTL_SECONDS
        return self._sign_token(Caller(visitor.agent, visitor.owner, expires_at=expires_at))

    async def issue_user_token(
        self, issuer: Caller, user: str | None, variables: dict[str, str], ttl_seconds: float
    ) -> VisitorToken:
        """Issue a token on behalf of the API key `issuer`. Revoking the key revokes the token."""
        owner = build_owner(user) if user else ANONYMOUS_PREFIX + generate_id()
        expires_at = self._store.clock() + ttl_seconds
        generation = await self._store.database.read(get_token_generation, issuer.agent, owner)
        return self._sign_token(
            Caller(issuer.agent, owner, issuer.key, variables, expires_at, generation)
        )

    def issue_operator_token(self, agent: str, console_token: str) -> VisitorToken:
        """Issue a token for the console's test chat. Revoking `console_token` revokes it."""
        expires_at = self._store.clock() + _OPERATOR_TOKEN_TTL_SECONDS
        key_id = keys.parse_key_id(console_token)
        return self._sign_token(Caller(agent, _OPERATOR_OWNER, key_id, expires_at=expires_at))

    def sign_file(self, conversation_id: str, file_id: str) -> str:
        # Round to whole hours, so that a file's URL is stable and cacheable.
        expires_at = int(self._store.clock() + _URL_TTL_SECONDS) // 3600 * 3600
        return self._url_serializer.dumps([conversation_id, file_id, expires_at])

    def verify_file_signature(self, signature: str) -> tuple[str, str]:
        try:
            conversation_id, file_id, expires_at = self._url_serializer.loads(signature)
            if expires_at >= self._store.clock():
                return conversation_id, file_id
        except BadData:
            pass
        raise Refused("not_found", "This link is wrong or has expired.")

    def _sign_token(self, visitor: Caller) -> VisitorToken:
        if len(token := self._token_serializer.dumps(to_builtins(visitor))) > _MAX_TOKEN_CHARACTERS:
            cause = "The variables are too long for a token. Set them on the conversation."
            raise Refused("invalid_request", cause)
        return VisitorToken(token, visitor.expires_at)
