from pydantic import ValidationError

from vaiven import Settings


def assert_valid_excerpt(settings):
    """Validate `settings`, allowing only references to models and tools that the excerpt omits."""
    for agent in settings.setdefault("agents", {"support": {}}).values():
        if not agent.keys() & {"model", "steps", "function"}:
            agent["model"] = "main"
    try:
        Settings.model_validate(settings)
    except ValidationError as error:
        assert [detail for detail in error.errors() if "there is no" not in detail["msg"]] == []
