"""A GPTBots client that parses every non-empty line of a stream as an event."""

import json

SEND_PATH = "/v2/conversation/message"


class GptBotsClient:
    def __init__(self, api, conversation_id):
        self.api, self.id = api, conversation_id

    @classmethod
    async def create(cls, site, user="rider-7"):
        api = await site.create_key_client()
        response = await api.post("/v1/conversation", json={"user_id": user})
        assert response.status_code == 200
        return cls(api, response.json()["conversation_id"])

    def build_body(self, content, mode="blocking", history=(), **config):
        messages = [*history, {"role": "user", "content": content}]
        body = {"conversation_id": self.id, "response_mode": mode, "messages": messages}
        return body | ({"conversation_config": config} if config else {})

    async def send(self, *arguments, **options):
        return (await self.api.post(SEND_PATH, json=self.build_body(*arguments, **options))).json()

    async def stream(self, content, event_log=None):
        events = [] if event_log is None else event_log
        async with self.api.stream(
            "POST", SEND_PATH, json=self.build_body(content, "streaming")
        ) as stream:
            async for line in stream.aiter_lines():
                if line:
                    events.append(json.loads(line.removeprefix("data:")))
        return events

    async def get_history(self, page=1, page_size=50):
        query = {"conversation_id": self.id, "page": page, "page_size": page_size}
        return (await self.api.get("/v2/messages", params=query)).json()


def get_reply_text(reply):
    if isinstance(reply, list):
        return "".join(event["data"] for event in reply if event["code"] == 3)
    return "".join(output["content"]["text"] for output in reply["output"])
