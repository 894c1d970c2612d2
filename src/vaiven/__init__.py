"""Vaivén: the input and output layer of a chat agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vaiven.environment import disable_telemetry

if TYPE_CHECKING:
    from vaiven.agents.custom.pydantic_agent import run_pydantic_ai as run_pydantic_ai
    from vaiven.agents.custom.turn import Turn as Turn
    from vaiven.agents.tools.base import Attachment as Attachment
    from vaiven.agents.tools.base import ToolContext as ToolContext
    from vaiven.agents.tools.base import ToolError as ToolError
    from vaiven.agents.tools.base import ToolResult as ToolResult
    from vaiven.core import events as events
    from vaiven.core import parts as parts
    from vaiven.core.errors import Refused as Refused
    from vaiven.core.errors import ServiceError as ServiceError
    from vaiven.core.errors import SettingsError as SettingsError
    from vaiven.core.settings.root import Settings as Settings
    from vaiven.engine.conversation import Conversation as Conversation
    from vaiven.engine.engine import Engine as Engine
    from vaiven.settings_file import load_settings as load_settings
    from vaiven.surfaces.app import create_app as create_app

disable_telemetry()

# Imported on first use, so that the command line and worker processes start quickly.
_LAZY_EXPORTS = {
    "Attachment": "agents.tools.base",
    "Conversation": "engine.conversation",
    "Engine": "engine.engine",
    "Refused": "core.errors",
    "ServiceError": "core.errors",
    "Settings": "core.settings.root",
    "SettingsError": "core.errors",
    "ToolContext": "agents.tools.base",
    "ToolError": "agents.tools.base",
    "ToolResult": "agents.tools.base",
    "Turn": "agents.custom.turn",
    "create_app": "surfaces.app",
    "load_settings": "settings_file",
    "run_pydantic_ai": "agents.custom.pydantic_agent",
}


def __getattr__(name: str) -> Any:
    if name in ("events", "parts"):
        return import_module(f"vaiven.core.{name}")
    if name in _LAZY_EXPORTS:
        return getattr(import_module(f"vaiven.{_LAZY_EXPORTS[name]}"), name)
    raise AttributeError(f"module 'vaiven' has no attribute {name!r}")
