"""The listing, feedback, audio and unsupported endpoints."""

from tests.support.files import read_speech_wav
from tests.support.requirements import ROOT
from tests.support.speech_service import run_speech_service
from tests.surfaces.gptbots.client import GptBotsClient
from vaiven.surfaces.gptbots import GPTBOTS
from vaiven.surfaces.gptbots.unsupported import UNSUPPORTED

OTHER_AGENT = '[agents.other]\nmodel = "main"'


async def test_a_conversation_needs_a_user_id_of_at_most_32_characters(start_server):
    api = await (await start_server()).create_key_client()
    for body in ({}, {"user_id": "r" * 33}):
        assert (await api.post("/v1/conversation", json=body)).json()["code"] == 40000
    response = await api.post("/v1/conversation", json={"user_id": "r" * 32})
    assert response.json().keys() == {"conversation_id"}


async def test_conversations_are_listed_by_user_type_and_time(start_server):
    site = await start_server()
    first, second = await GptBotsClient.create(site), await GptBotsClient.create(site, "rider-8")
    await first.send("Is this chain worn?")

    async def list_conversations(**overrides):
        query = {"conversation_type": "ALL", "start_time": 0, "end_time": 10**13}
        query |= {"page": 1, "page_size": 10} | overrides
        return (await first.api.get("/v1/bot/conversation/page", params=query)).json()

    page = await list_conversations(user_id="rider-7", conversation_type="API")
    chat_time = page["list"][0].pop("recent_chat_time")
    assert page["list"][0].pop("anonymous_id")
    assert page == {
        "total": 1,
        "list": [
            {
                "conversation_id": first.id,
                "user_id": "rider-7",
                "subject": "Is this chain worn?",
                "conversation_type": "API",
                "source_page": None,
                "quality_score": None,
                "message_count": 2,
                "cost_credit": 0.0,
                "bot_id": "support",
            }
        ],
    }
    assert (await list_conversations(page=2, page_size=1))["list"][0][
        "conversation_id"
    ] == second.id
    assert (await list_conversations(start_time=chat_time, end_time=chat_time))["total"] == 1
    assert (await list_conversations(conversation_type="EMBED"))["total"] == 0
    assert (await list_conversations(page_size=101))["code"] == 40000


async def test_anonymous_id_identifies_the_owner_of_each_conversation(start_server):
    site = await start_server()
    visitor, api = await site.create_visitor_client(), await site.create_key_client()
    for _ in range(2):
        await visitor.create_chat()
        await api.create_chat(user="rider-7")
    await api.create_chat()
    query = {"conversation_type": "ALL", "start_time": 0, "end_time": 10**13}
    page = await api.get("/v1/bot/conversation/page", params=query | {"page": 1, "page_size": 10})
    rows = page.json()["list"]
    assert [row["user_id"] for row in rows] == [None, "rider-7", None, "rider-7", None]
    anonymous_ids = [row["anonymous_id"] for row in rows]
    assert all(anonymous_ids) and len(set(anonymous_ids)) == 3
    assert anonymous_ids[1:3] == anonymous_ids[3:]


async def test_catalogued_calls_are_refused_in_the_gptbots_error_shape(start_server):
    api = await (await start_server()).create_key_client()
    for path in (
        "/v1/message/qa/record/page",
        "/v2/user-property/query",
        "/v1/agent/version/list",
        "/v1/agent/version/rollback",
    ):
        error = (await api.get(path)).json()
        assert (error["code"], error["reason"]) == (40000, "not_supported")


async def test_feedback_is_kept_and_another_agents_key_reaches_nothing(start_server):
    site = await start_server(extra_toml=OTHER_AGENT)
    client = await GptBotsClient.create(site)
    reply_id = (await client.stream("Hi"))[0]["data"]["message_id"]

    async def post_feedback(api, feedback):
        body = {"answer_id": reply_id, "feedback": feedback}
        return (await api.post("/v1/message/feedback", json=body)).json()

    assert await post_feedback(client.api, "POSITIVE") == {"affectCount": 1}
    other_client = GptBotsClient(await site.create_key_client("other"), client.id)
    assert (await post_feedback(other_client.api, "NEGATIVE"))["code"] == 40000
    assert (
        (await other_client.get_history())["code"]
        == (await other_client.send("Hi"))["code"]
        == 40356
    )
    assert (await client.get_history())["conversation_content"][1]["feedback"] == "POSITIVE"
    await post_feedback(client.api, "CANCELED")
    assert "feedback" not in (await client.get_history())["conversation_content"][1]


async def test_audio_to_text_and_its_errors(start_server):
    async def transcribe_audio(api, data):
        return (await api.post("/v1/audio-to-text", files={"file": ("a.wav", data)})).json()

    async with run_speech_service("Hola") as speech_server:
        extra_settings = (
            f'{OTHER_AGENT}\ninput.voice = "off"\n[limits]\naudio_mb = 1\n'
            f"{speech_server.build_toml('ears')}"
        )
        site = await start_server('input.asr = "ears"', extra_toml=extra_settings)
        api = await site.create_key_client()
        assert await transcribe_audio(api, read_speech_wav()) == {"text": "Hola"}
    assert (await transcribe_audio(api, b"words"))["code"] == 40325
    assert (await transcribe_audio(api, read_speech_wav().ljust(2**20 + 1)))["code"] == 40326
    assert (await transcribe_audio(await site.create_key_client("other"), b"RIFF"))[
        "code"
    ] == 200116
    speech_error = (await api.post("/v1/text-to-audio", json={"id": "m2"})).json()
    assert speech_error["code"] == 40371 and "Speech is off" in speech_error["message"]


async def test_the_agent_is_described_to_its_key_only(start_server):
    site = await start_server('instructions = "Sell."\npage.greeting = "Hi!"')
    detail = (await (await site.create_key_client()).get("/v1/bot/detail")).json()
    assert detail.keys() == {
        *("bot_id", "name", "logo", "bot_type", "welcome_message", "introduction", "tags"),
        *("identity_prompt", "creativity_level", "doc_correlation", "irrelevant_questions"),
        *("question_limit", "long_term_memory"),
    }
    assert (detail["bot_id"], detail["identity_prompt"]) == ("support", "Sell.")
    assert (detail["welcome_message"], detail["bot_type"]) == ("Hi!", "QuestionAnswer")
    for api in (await site.create_client("wrong"), await site.create_visitor_client()):
        assert (await api.get("/v1/bot/detail")).json()["code"] == 40127


async def test_unsupported_calls_say_so_and_the_docs_list_every_call(start_server):
    api = await (await start_server()).create_key_client()
    assert (await api.get("/v1/api-key/verify")).json()["bot_id"] == "support"
    for path in (*UNSUPPORTED, "/v1/workflow/query/result", "/v1/human/message/receive"):
        response = await api.post(path.replace("*", "invoke"), json={"input": {"part": "chain"}})
        assert (response.status_code, response.json()["reason"]) == (404, "not_supported")
    page = (ROOT / "docs/gptbots.md").read_text(encoding="utf-8")
    paths = {e.path.replace("{rest:path}", "*") for routes in GPTBOTS for e in routes.endpoints}
    assert [path for path in paths if f"{path}`" not in page] == []
