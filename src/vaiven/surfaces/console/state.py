"""The console's per-application state."""

from dataclasses import dataclass

from vaiven.surfaces.console.validation import CapabilityProber
from vaiven.surfaces.http.request_context import RequestContext
from vaiven.surfaces.settings_reloader import SettingsReloader


@dataclass(frozen=True)
class ConsoleState:
    reloader: SettingsReloader
    prober: CapabilityProber


def get_console_state(context: RequestContext) -> ConsoleState:
    state: ConsoleState = context.request.app.state.console
    return state
