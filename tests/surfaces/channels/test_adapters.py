"""What all messaging apps share: one registration, and inbound messages with several files."""

import msgspec

from tests.support.files import create_image
from tests.surfaces.channels.helpers import create_echo_responder, only_channel, wait_for_deliveries
from vaiven.core.channels import Attachment, InboundMessage
from vaiven.core.settings.channels import ChannelSettings
from vaiven.surfaces.channels.registry import ADAPTERS


def test_each_app_in_the_settings_has_an_adapter():
    fields = {name: field.annotation for name, field in ChannelSettings.model_fields.items()}
    del fields["webhook"]
    assert fields == {adapter.kind: adapter.settings_type | None for adapter in ADAPTERS}


def test_an_inbound_message_stored_by_0_1_0_keeps_its_attachment():
    stored = (
        b'{"id":"1","chat":"2","sender":"2","sent_at":3,"attachment":{"id":"f","name":"a.txt"}}'
    )
    expected = InboundMessage("1", "2", "2", 3, attachments=(Attachment("f", "a.txt"),))
    assert msgspec.json.decode(stored, type=InboundMessage) == expected


@only_channel("telegram")
async def test_a_message_with_more_files_than_max_attachments_gets_one_reply(
    start_channel, app, model
):
    site = await start_channel("input.max_attachments = 2\ninput.merge_messages = 1")
    model.respond = create_echo_responder()
    file_ids = [app.create_file(create_image(str(number)))["file_id"] for number in range(5)]
    attachments = (
        *(Attachment(file_id, "photo.png") for file_id in file_ids),
        Attachment("huge", "huge.png", size=2**40),
    )
    message = InboundMessage("1", "42", "42", 0, "Which?", attachments)
    await site.engine.get_inbox("support/telegram").enqueue_messages([message])
    notice, reply = await wait_for_deliveries(site, app)
    assert ("larger than" in notice, reply) == (True, "Re: Which? (5 pictures)")
    assert 'not been given the file "huge.png"' in model.get_user_text()
