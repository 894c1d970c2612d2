"""An unmodified Pydantic AI agent. Vaivén passes the turn as its `deps`."""

import os

from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from vaiven import Turn

STOCK = {"chain": 3, "saddle": 0}

provider = OpenAIProvider(os.environ["MODEL_URL"], os.environ.get("MODEL_KEY", "none"))
agent = Agent(
    OpenAIChatModel(os.environ["MODEL_NAME"], provider=provider),
    deps_type=Turn,
    system_prompt="You answer for a bicycle shop.",
)


@agent.tool
def stock(context: RunContext[Turn], part: str) -> str:
    """Units in stock for a part."""
    branch = context.deps.variables.get("branch", "the main shop")
    return f"{STOCK.get(part, 0)} at {branch}"
