"""Persists each model's detected reasoning mode, so that a restart does not show reasoning."""

from contextlib import suppress
from functools import partial
from hashlib import sha256

from vaiven.agents.registry import AgentRegistry
from vaiven.core.errors import StorageUnavailable
from vaiven.engine.services import Services
from vaiven.store.reasoning_modes import list_fingerprints, save_mode
from vaiven.tasks import await_shielded


async def restore_reasoning_modes(services: Services, registry: AgentRegistry) -> None:
    """Load the stored modes into `roster`'s models, and store their later changes."""
    database = services.store.database

    def start_saving(fingerprint: str, reasons_first: bool) -> None:
        services.tasks.start(await_shielded(database.write(save_mode, fingerprint, reasons_first)))

    stored_fingerprints: set[str] = set()
    with suppress(StorageUnavailable):  # Settings must reload during a database outage too.
        stored_fingerprints = await database.scan(list_fingerprints)
    for name, model in registry.models.items():
        settings = registry.settings.models[name]
        identity = f"{settings.provider}\n{settings.base_url}\n{settings.name}"
        fingerprint = sha256(identity.encode()).hexdigest()
        if fingerprint in stored_fingerprints:
            model.reasoning_mode.restore_detection()
        model.reasoning_mode.on_change = partial(start_saving, fingerprint)
