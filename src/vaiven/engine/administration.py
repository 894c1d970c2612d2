"""Administration without a running engine. It is safe while a server uses the same data."""

import time
from contextlib import AbstractContextManager
from pathlib import Path

from vaiven.core.records import KeyRecord
from vaiven.core.settings.root import Settings
from vaiven.store import agents, console_key, keys
from vaiven.store.store import open_database


class Administration(AbstractContextManager["Administration"]):
    def __init__(self, settings: Settings, data_directory: Path) -> None:
        self._settings = settings
        self._database = open_database(settings.storage, data_directory)

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def create_key(self, agent: str, name: str) -> str:
        self._register_agent(agent)
        return self._database.run(keys.create_key, agent, time.time(), name)

    def list_keys(self, agent: str | None) -> list[KeyRecord]:
        return self._database.run(keys.list_keys, agent)

    def revoke_key(self, key_or_id: str) -> str | None:
        """Return the id of the revoked key, or None if there is no such active key."""
        key_id = keys.parse_key_id(key_or_id)
        return key_id if self._database.run(keys.revoke_key, key_id, time.time()) else None

    def rotate_console_token(self) -> str:
        return self._database.run(console_key.rotate_token, time.time())

    def list_archives(self) -> list[str]:
        return self._database.run(agents.list_archives)

    def restore_archive(self, archive: str, agent: str) -> tuple[int, int]:
        """Move the archive's conversations and keys to `agent`, and return the count of each."""
        self._register_agent(agent)
        return self._database.run(agents.move_agent_data, archive, agent)

    def _register_agent(self, agent: str) -> None:
        """Otherwise the server's next start could archive the new rows with a removed agent's."""
        self._database.run(agents.register_agent, agent, self._settings.agents[agent], time.time())
