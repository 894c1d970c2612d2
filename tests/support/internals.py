"""The only place where tests read the private members of `Engine` and `Conversation`."""


def get_services(engine_or_conversation):
    return engine_or_conversation._services


def get_store(engine_or_conversation):
    return get_services(engine_or_conversation).store


def count_active_conversations(engine):
    return len(engine._runner)
