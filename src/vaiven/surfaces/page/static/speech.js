// Plays a reply's speech: clip by clip as it streams, or from its stored file.

import { h, sleep } from "./dom.js";

const RESUME_TIMEOUT_SECONDS = 3;

export class SpeechPlayer {
  currentReply = null;
  #context;
  #resumed;
  #player = h("audio", { onended: () => this.stop() });
  #sources = new Set();
  #queue = Promise.resolve();
  #endsAt = 0;
  #generation = 0;

  constructor(onChange) {
    this.onChange = onChange;
  }

  // Call during a user gesture: Safari blocks audio from a context that was not resumed in one.
  unlock() {
    // Without this, an iPhone's ring switch silences Web Audio.
    if (navigator.audioSession) navigator.audioSession.type = "playback";
    this.#context ??= new AudioContext();
    // Resuming on a headset can finish after the first clip arrives.
    this.#resumed = Promise.race([
      this.#context.resume().catch(() => {}), sleep(RESUME_TIMEOUT_SECONDS),
    ]);
  }

  enqueueClip(reply, base64) {
    const [context, generation] = [this.#context, this.#generation];
    const wav = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const scheduleClip = async () => {
      await this.#resumed;
      // If autoplay is blocked, the user can still press the reply's Listen button.
      if (context?.state !== "running") return;
      const buffer = await context.decodeAudioData(wav.buffer);
      if (generation !== this.#generation) return;
      const source = new AudioBufferSourceNode(context, { buffer });
      const startTime = Math.max(this.#endsAt, context.currentTime);
      source.connect(context.destination);
      source.onended = () =>
        this.#sources.delete(source) && !this.#sources.size && this.#setCurrentReply(null);
      source.start(startTime);
      this.#endsAt = startTime + buffer.duration;
      this.#sources.add(source);
      this.#player.pause();
      this.#setCurrentReply(reply);
    };
    this.#queue = this.#queue.then(scheduleClip).catch(() => {});
  }

  replay(reply, url, onError) {
    this.stop();
    const generation = this.#generation;
    const handleError = () => {
      if (generation !== this.#generation) return;
      this.stop();
      onError();
    };
    this.#player.onerror = handleError;
    this.#player.src = url;
    this.#setCurrentReply(reply);
    this.#player.play().catch((error) => error.name !== "AbortError" && handleError());
  }

  stop() {
    this.#generation++;
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
    this.#endsAt = 0;
    this.#player.pause();
    this.#setCurrentReply(null);
  }

  close() {
    this.stop();
    this.#context?.close();
    this.#context = null;
  }

  #setCurrentReply(reply) {
    const previous = this.currentReply;
    this.currentReply = reply;
    if (previous !== reply) this.onChange(previous, reply);
  }
}
