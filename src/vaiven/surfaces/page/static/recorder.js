// Microphone capture, and the recording bar that replaces the composer's input.

import { createIconButton, h } from "./dom.js";
import { t } from "./i18n.js";

const BAR_COUNT = 120;
const TICK_MS = 70;

export class Recorder {
  #bars = Array.from({ length: BAR_COUNT }, () => h("i"));
  #clock = h("span.clock", { role: "timer" });
  #sendButton = createIconButton("send", t("sendRecording"), () => this.stop("send"), ".primary");
  element = h(
    "div.recorder",
    { hidden: true, role: "group", "aria-label": t("recording") },
    createIconButton("trash", t("discard"), () => this.stop("discard")),
    this.#clock,
    h("div.level", {}, ...this.#bars),
    this.#sendButton,
  );
  #recorder;
  #outcome;
  active = false;

  // Resolves when the recording ends, with its file and "send", "discard" or "keep".
  async record(maxBytes, onStart) {
    if (!isSecureContext) throw new Error(t("micInsecure"));
    if (navigator.audioSession) navigator.audioSession.type = "auto";
    let stream, context, meterTimer, wakeLock;
    this.active = true;
    this.#outcome = null;
    try {
      // Create it during the user gesture, or Safari leaves it suspended.
      context = new AudioContext();
      stream = await navigator.mediaDevices.getUserMedia({ audio: true });
      if (this.#outcome) return { outcome: "discard" };
      const filePromise = this.#captureAudio(stream, maxBytes);
      // Locking the screen stops the microphone.
      wakeLock = navigator.wakeLock?.request("screen").catch(() => {});
      meterTimer = this.#startMeter(context, stream);
      this.element.hidden = false;
      onStart();
      this.#sendButton.focus();
      return { file: await filePromise, outcome: this.#outcome ?? "keep" };
    } catch (error) {
      throw new Error(t(error.name === "NotAllowedError" ? "micDenied" : "micMissing"));
    } finally {
      stream?.getTracks().forEach((track) => track.stop());
      wakeLock?.then((lock) => lock?.release());
      context?.close();
      clearInterval(meterTimer);
      this.element.hidden = true;
      this.active = false;
    }
  }

  stop(outcome) {
    this.#outcome ??= outcome;
    if (this.#recorder?.state === "recording") this.#recorder.stop();
  }

  #captureAudio(stream, maxBytes) {
    const recorder = (this.#recorder = new MediaRecorder(stream, { audioBitsPerSecond: 48000 }));
    const chunks = [];
    let size = 0;
    recorder.ondataavailable = ({ data }) => {
      chunks.push(data);
      if ((size += data.size) > maxBytes * 0.95) this.stop("keep");
    };
    const [track] = stream.getTracks();
    track.onended = track.onmute = () => this.stop("keep");
    recorder.start(1000);
    return new Promise((resolve) => {
      recorder.onstop = () => {
        const type = chunks[0]?.type ?? "";
        const extension = type.includes("mp4") ? "m4a" : type.includes("ogg") ? "ogg" : "weba";
        resolve(new File(chunks, `${t("voice")}.${extension}`, { type }));
      };
    });
  }

  #startMeter(context, stream) {
    const analyser = new AnalyserNode(context);
    const samples = new Float32Array(analyser.fftSize);
    const [levels, startedAt] = [this.#bars.map(() => 0), performance.now()];
    context.createMediaStreamSource(stream).connect(analyser);
    const updateMeter = () => {
      analyser.getFloatTimeDomainData(samples);
      levels.shift();
      levels.push(Math.sqrt(samples.reduce((peak, sample) => Math.max(peak, sample), 0)));
      this.#bars.forEach(
        (bar, index) => (bar.style.height = `${Math.min(levels[index], 1) * 100}%`),
      );
      const seconds = Math.floor((performance.now() - startedAt) / 1000);
      this.#clock.textContent = `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
    };
    updateMeter();
    return setInterval(updateMeter, TICK_MS);
  }
}
