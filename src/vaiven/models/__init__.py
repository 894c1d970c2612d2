"""Chat models: one adapter for each kind of provider, behind `base.ChatModel`."""

from typing import TYPE_CHECKING

from vaiven.environment import read_secret

if TYPE_CHECKING:
    from vaiven.core.settings.models import ModelSettings
    from vaiven.models.base import ChatModel


def open_model(name: str, settings: ModelSettings) -> ChatModel:
    """Create the adapter for `[models.NAME]`, without I/O or a running event loop."""
    api_key = read_secret(settings.api_key_env) if settings.api_key_env else None
    if settings.provider == "local":
        from vaiven.models.local.model import LocalModel

        return LocalModel(name, settings)
    if settings.provider != "openai-compatible":
        from vaiven.models.vendors.model import open_vendor_model

        return open_vendor_model(name, settings, api_key or "")
    from vaiven.models.compatible.model import CompatibleModel

    return CompatibleModel(name, settings, api_key)
