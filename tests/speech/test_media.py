import asyncio

import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.speech.sounds import generate_silence, load_recording, write_video, write_wav
from vaiven.core.errors import Refused, ServiceError
from vaiven.core.formats import FORMATS
from vaiven.readers import Job
from vaiven.readers.media import MAX_FRAMES, read_media


def draw_slide(text=""):
    image = Image.new("RGB", (640, 360), "white")
    ImageDraw.Draw(image).text((60, 140), text, "black", ImageFont.load_default(48))
    return image


@pytest.fixture
def extract_media(speech):
    async def extract(path, describe=None, transcribe=None):
        loop = asyncio.get_running_loop()

        def transcribe_locally(path):
            future = asyncio.run_coroutine_threadsafe(
                speech.get_asr("local").transcribe(path), loop
            )
            return list(future.result().segments)

        job = Job(
            path,
            path.name,
            FORMATS["mp4"],
            lambda *_: None,
            describe,
            transcribe or transcribe_locally,
        )
        return await asyncio.to_thread(read_media, job)

    return extract


def list_notice_codes(extraction):
    return [notice.code for notice in extraction.notices]


async def test_a_recording_gives_a_transcript_with_times(extract_media, tmp_path):
    extraction = await extract_media(
        write_wav(tmp_path / "talk.wav", generate_silence(65.5), load_recording())
    )
    assert extraction.text.lower().startswith("transcript:\n[1:05] and he walked immediately")
    assert (extraction.extent, extraction.notices) == ("1:09 of audio", ())


async def test_a_silent_recording_says_so(extract_media, tmp_path):
    extraction = await extract_media(write_wav(tmp_path / "quiet.wav", generate_silence(2)))
    assert extraction.text == "(No speech was heard in the recording.)"
    assert list_notice_codes(extraction) == ["no_speech"]


@pytest.mark.parametrize(
    ("name", "options"), [("talk.mp4", {}), ("old.avi", {}), ("browser.webm", {"live": "1"})]
)
async def test_a_video_gives_its_words_and_each_slide_once(extract_media, tmp_path, name, options):
    slides = [
        (draw_slide("Invoice 4711"), 2.6),
        (draw_slide("Invoice 4712"), 3.4),
        (draw_slide("The end"), 0.4),
    ]
    extraction = await extract_media(
        write_video(tmp_path / name, slides, load_recording(), **options)
    )
    transcript_section, frames_section = extraction.text.split("\n\n")
    assert "out of the apartment" in transcript_section
    assert frames_section == "Frames:\n[0:00] Invoice 4711\n[0:03] Invoice 4712\n[0:06] The end"
    assert extraction.extent in ("0:06 of video", "0:07 of video")  # AVI's muxer adds a frame.
    assert extraction.notices == ()


async def test_a_silent_video_from_a_phone_held_upright(extract_media, tmp_path):
    rotated_slide = draw_slide("Serial 90210").rotate(90, expand=True)
    path, sizes = write_video(tmp_path / "phone.mp4", [(rotated_slide, 4)], rotation=-90), []

    def describe(jpeg):
        (tmp_path / "frame.jpg").write_bytes(jpeg)
        sizes.append(Image.open(tmp_path / "frame.jpg").size)
        return "A label."

    extraction = await extract_media(path, describe)
    assert "A label." in extraction.text
    assert "Serial 90210" in extraction.text
    assert (sizes, list_notice_codes(extraction)) == ([(640, 360)], ["no_audio"])


async def test_a_busy_video_is_sampled_to_its_end(extract_media, tmp_path):
    scenes = [(Image.new("RGB", (64, 64), ("red", "white")[n % 2]), 5) for n in range(80)]
    counter = iter(range(1000))
    path = write_video(tmp_path / "busy.mp4", scenes, frame_rate=2, keyframe_interval=3)
    extraction = await extract_media(path, lambda jpeg: f"Scene {next(counter)}")
    assert next(counter) == MAX_FRAMES
    assert "[6:3" in extraction.text
    assert list_notice_codes(extraction) == ["frames_sampled", "no_audio"]


async def test_a_video_with_nothing_in_it_says_so(extract_media, tmp_path):
    extraction = await extract_media(
        write_video(tmp_path / "blank.mp4", [(draw_slide(), 2)], generate_silence(2))
    )
    assert list_notice_codes(extraction) == ["video_not_understood", "no_speech"]


async def test_the_frames_arrive_when_transcription_fails(extract_media, tmp_path):
    def fail_transcription(path):
        raise ServiceError("asr_failed", "Down.")

    path = write_video(tmp_path / "talk.mp4", [(draw_slide("Invoice 4711"), 1)], load_recording())
    extraction = await extract_media(path, transcribe=fail_transcription)
    assert "Invoice 4711" in extraction.text
    assert list_notice_codes(extraction) == ["transcription_failed"]


async def test_a_damaged_video_is_refused(extract_media, tmp_path):
    path = write_video(tmp_path / "cut.mp4", [(draw_slide("Hello"), 2)])
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(Refused, match="damaged"):
        await extract_media(path)
