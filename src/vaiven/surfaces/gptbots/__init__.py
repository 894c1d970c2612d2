"""GPTBots' conversation API, so that its clients move by changing their base URL and key."""

from vaiven.surfaces.gptbots import agent, audio, history, messages, unsupported

# `unsupported` is last, because its wildcard paths also match supported ones.
GPTBOTS = (messages.routes, history.routes, audio.routes, agent.routes, unsupported.routes)
