"""`/api/agents/{agent}`: what it accepts, its visitors and its conversations."""

from hashlib import sha256

from vaiven.agents.agent import Agent
from vaiven.core.errors import Refused
from vaiven.core.formats import FILE_TYPES
from vaiven.core.records import ANONYMOUS_PREFIX, ConversationRecord, build_owner, generate_id
from vaiven.core.size_limits import get_extension_types
from vaiven.engine.credentials import Caller
from vaiven.surfaces.channels.registry import ADAPTERS
from vaiven.surfaces.http.request_context import RequestContext, build_invalid_request
from vaiven.surfaces.http.routing import Routes, require_api_key, require_key_or_visitor
from vaiven.surfaces.native import schemas

routes = Routes()

_CHANNEL_USER_PREFIXES = tuple(adapter.identity_prefix for adapter in ADAPTERS)
"""A site user with such a name must not get a messaging app user's conversations."""


@routes.add("GET", "/api/agents/{agent}", require_key_or_visitor, answer=schemas.AgentDescription)
async def describe_agent(context: RequestContext) -> schemas.AgentDescription:
    """What the agent accepts and produces."""
    return await build_agent_description(context.get_agent(), context)


async def build_agent_description(
    agent: Agent, context: RequestContext
) -> schemas.AgentDescription:
    input_policy, output = await agent.get_input_policy(), agent.settings.output
    page, owner = agent.settings.page, context.caller.owner
    models, formats = context.engine.settings.models, input_policy.formats
    output_types = {file_type for name in agent.models for file_type in models[name].produces}
    return schemas.AgentDescription(
        name=agent.name,
        voice=input_policy.input.voice,
        attachments=schemas.AttachmentRules(
            input_policy.input.attachments,
            input_policy.input.max_attachments if formats else 0,
            input_policy.types,
            sorted({file_format.media_type for file_format in formats}),
            sorted({extension for file_format in formats for extension in file_format.extensions}),
            get_extension_types(input_policy),
        ),
        max_text_characters=input_policy.limits.text_characters,
        max_bytes={
            file_type: input_policy.limits.get_max_bytes(file_type) for file_type in FILE_TYPES
        },
        send_mode=input_policy.input.send_mode,
        language=output.language,
        speech=output.tts.when if output.tts else "off",
        produces=["text", *sorted(output_types | {"audio"} if output.tts else output_types)],
        show_tool_status=output.show_tool_status,
        show_workflow_status=output.show_workflow_status,
        status=agent.get_status_notices(),
        page=schemas.PageDescription(
            page.title or agent.name.replace("_", " ").replace("-", " ").capitalize(),
            page.greeting,
            page.starters,
            page.privacy_notice,
            page.accent,
        ),
        visitor=owner and sha256(owner.encode()).hexdigest()[:16],
        anonymous=(owner or "").startswith(ANONYMOUS_PREFIX),
    )


async def authenticate_or_create_visitor(context: RequestContext) -> None:
    if context.bearer_token:
        await context.authenticate()
        return
    agent = context.request.path_params["agent"]
    context.check_anonymous(agent)
    context.check_origin(agent)
    context.caller = Caller(agent, ANONYMOUS_PREFIX + generate_id())


@routes.add(
    "POST",
    "/api/agents/{agent}/visitors",
    authenticate_or_create_visitor,
    body=schemas.Identity,
    answer=schemas.Token,
)
async def create_visitor(context: RequestContext) -> schemas.Token:
    """A token for one visitor. With an anonymous visitor's own token, a renewal of it."""
    agent, caller, credentials = context.get_agent(), context.caller, context.engine.credentials
    identity = await _parse_identity(context)
    if caller.anonymous:
        async with context.engine.limiter.reserve_quotas([context.get_ip_quota(agent.name)]):
            token = credentials.issue_anonymous_token(caller)
    elif caller.owner is None:
        if (identity.user or "").startswith(_CHANNEL_USER_PREFIXES):
            raise build_invalid_request(
                f'"{identity.user}" names a person in a messaging app. Use another name.'
            )
        ttl_seconds = agent.settings.access.token_hours * 3600
        token = await credentials.issue_user_token(
            caller, identity.user, identity.variables, ttl_seconds
        )
    else:
        raise Refused("forbidden", "Only the site that issued this token can renew it.")
    return schemas.Token(*token)


@routes.add(
    "POST",
    "/api/agents/{agent}/conversations",
    require_key_or_visitor,
    body=schemas.Identity,
    answer=schemas.ConversationSummary,
)
async def create_conversation(context: RequestContext) -> schemas.ConversationSummary:
    """Start a conversation."""
    agent, identity, caller = context.get_agent(), await _parse_identity(context), context.caller
    conversation = await context.engine.create_conversation(
        agent.name,
        user=identity.user,
        variables=identity.variables,
        owner=caller.owner or "",
        source="api" if caller.owner is None else "visitor",
        quotas=context.get_quotas(is_expensive=False),
    )
    return _build_summary(conversation.record)


@routes.add(
    "GET",
    "/api/agents/{agent}/conversations",
    require_key_or_visitor,
    query=schemas.ConversationsQuery,
    answer=schemas.Conversations,
)
async def list_conversations(context: RequestContext) -> schemas.Conversations:
    """A visitor's conversations, or with a key all of the agent's, by latest activity."""
    agent, query = context.get_agent(), context.parse_query(schemas.ConversationsQuery)
    owner = context.caller.owner or (build_owner(query.user) if query.user else None)
    records = await context.engine.conversations(
        agent.name, owner=owner, before=query.before, limit=query.limit
    )
    before = records[-1].updated_at if len(records) == query.limit else None
    return schemas.Conversations([_build_summary(record) for record in records], before)


@routes.add(
    "DELETE", "/api/agents/{agent}/users/{user:path}", require_api_key, answer=schemas.Deleted
)
async def delete_user(context: RequestContext) -> schemas.Deleted:
    """Delete a user's conversations with their files, text and speech, and revoke their tokens."""
    user = context.request.path_params["user"]
    return schemas.Deleted(await context.engine.delete_user(context.get_agent().name, user))


async def _parse_identity(context: RequestContext) -> schemas.Identity:
    identity = await context.parse_body(schemas.Identity)
    if context.caller.owner is not None and (identity.user or identity.variables):
        raise Refused("forbidden", "Only an API key may set `user` or `variables`.")
    return identity


def _build_summary(record: ConversationRecord) -> schemas.ConversationSummary:
    return schemas.ConversationSummary(
        record.id, record.title, record.user, record.created_at, record.updated_at
    )
