"""The operator's console: a page at `/console`, and the API behind it."""

from vaiven.surfaces.console import agents, api_keys, conversations, page, voices

CONSOLE_ROUTES = (page.routes, agents.routes, voices.routes, api_keys.routes, conversations.routes)
