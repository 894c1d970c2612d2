"""A client for the console's API."""

from dataclasses import dataclass

from tests.support.internals import get_store
from tests.support.server import ApiClient, InProcessServer
from vaiven.store import console_key
from vaiven.surfaces.console.access import build_console_link

AGENT_PATH = "/console/api/agents/support"


@dataclass
class ConsoleClient:
    site: InProcessServer
    api: ApiClient

    @classmethod
    async def sign_in(cls, site):
        token = await get_store(site.engine).database.write(console_key.rotate_token, 0.0)
        return cls(site, await site.create_client(token))

    @property
    def link(self):
        return build_console_link(self.site.url, self.api.bearer)

    @property
    def settings_path(self):
        return self.site.engine.settings_path

    @property
    def active_settings(self):
        return self.site.engine.settings.agents["support"]

    def edit_file(self, old, new):
        text = self.settings_path.read_text()
        assert old in text
        self.settings_path.write_text(text.replace(old, new))

    async def get(self, path, **query):
        return (await self.api.get(path, params=query)).raise_for_status().json()

    async def get_overview(self):
        return await self.get("/console/api/settings")

    async def save_changes(self, changes, previous_values=None):
        return await self.api.patch(
            AGENT_PATH, json={"changes": changes, "was": previous_values or {}}
        )

    async def review_changes(self, changes):
        response = await self.api.post(f"{AGENT_PATH}/review", json={"changes": changes})
        return response.raise_for_status().json()
