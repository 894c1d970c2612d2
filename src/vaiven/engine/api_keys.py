"""Manages the agents' API keys and the console token on a running engine."""

from dataclasses import dataclass

from vaiven.core.errors import Refused
from vaiven.core.parts import sanitize_text
from vaiven.core.records import KeyRecord
from vaiven.store import console_key, keys
from vaiven.store.store import Store


@dataclass(frozen=True, slots=True)
class ApiKeys:
    _store: Store

    async def create_key(self, agent: str, name: str = "") -> str:
        return await self._store.database.write(keys.create_key, agent, self._store.clock(), name)

    async def list_keys(self, agent: str) -> list[KeyRecord]:
        return await self._store.database.scan(keys.list_keys, sanitize_text(agent))

    async def revoke_key(self, agent: str, key_id: str) -> None:
        belongs_to_agent = any(key.id == key_id for key in await self.list_keys(agent))
        write, now = self._store.database.write, self._store.clock()
        if not (belongs_to_agent and await write(keys.revoke_key, key_id, now)):
            raise Refused("not_found", "This agent has no such active key.")

    async def create_first_console_token(self) -> str | None:
        """Return None if a console token was ever issued, on any server."""
        return await self._store.database.write(console_key.create_first_token, self._store.clock())

    async def is_console_token(self, token: str) -> bool:
        read = self._store.database.read
        return token.startswith(keys.KEY_PREFIX) and await read(console_key.is_valid_token, token)
