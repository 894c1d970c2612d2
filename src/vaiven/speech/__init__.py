"""Speech recognition and synthesis. Models and codecs load in worker processes, on first use."""

from vaiven.speech.base import Asr, AudioClip, Transcript, Tts, Voice
from vaiven.speech.services import SpeechServices

__all__ = ["Asr", "AudioClip", "SpeechServices", "Transcript", "Tts", "Voice"]
