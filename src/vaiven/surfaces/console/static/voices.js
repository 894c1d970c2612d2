// Suggests a service's voices, and plays one before it is saved.

import { createIcon, createId, h, setChildren } from "../../page/static/dom.js";
import { requestApi } from "./api.js";
import { createButton, createErrorLine, createHandler, createOption } from "./components.js";

const SAMPLES = {
  en: "Hello! This is how I will sound. How can I help you today?",
  es: "¡Hola! Así voy a sonar. ¿En qué puedo ayudarte?",
  fr: "Bonjour ! Voici ma voix. Comment puis-je vous aider ?",
  de: "Hallo! So werde ich klingen. Wie kann ich helfen?",
  it: "Ciao! Questa è la mia voce. Come posso aiutarti?",
  pt: "Olá! Esta é a minha voz. Como posso ajudar?",
};
// Digits suit any language, because a voice reads them in its own.
const FALLBACK_SAMPLE = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10.";

export class VoicePreview {
  #list = h("datalist", { id: createId() });
  #player = h("audio");
  #errorLine = createErrorLine();
  #listedService;
  element = h("div.voices", {}, this.#list, this.#player, this.#errorLine);

  constructor(getService) {
    this.getService = getService;
  }

  // Returns the button that previews the voice in `input`.
  attachPreview(input, getLanguage) {
    input.setAttribute("list", this.#list.id);
    input.addEventListener("focus", () => this.#loadSuggestions());
    const handleClick = createHandler(this.#errorLine, () =>
      this.#playSample(input.value.trim(), getLanguage()),
    );
    const previewButton = createButton("", handleClick);
    setChildren(previewButton, createIcon("sound"), "Preview");
    return previewButton;
  }

  async #loadSuggestions() {
    const service = this.getService();
    if (this.#listedService === service) return;
    this.#listedService = service;
    setChildren(this.#list);
    try {
      const { voices } = await requestApi("GET", `voices?${new URLSearchParams({ service })}`);
      if (this.#listedService === service)
        setChildren(
          this.#list, ...voices.map(({ name, note }) => createOption(name, note || name)),
        );
    } catch (error) {
      this.#listedService = null;
      this.#errorLine.textContent = `The voices could not be listed: ${error.message}`;
    }
  }

  async #playSample(voice, language) {
    if (!voice) throw new Error("Name a voice first.");
    const voiceLanguage = voice.match(/^([a-z]{2,3})_[A-Z]{2}-/)?.[1] ?? language.split("-")[0];
    const text =
      voiceLanguage === "auto" ? SAMPLES.en : (SAMPLES[voiceLanguage] ?? FALLBACK_SAMPLE);
    const sample = { service: this.getService(), voice, text };
    const audio = await requestApi("POST", "voices/preview", sample, "blob");
    URL.revokeObjectURL(this.#player.src);
    this.#player.src = URL.createObjectURL(audio);
    await this.#player.play();
  }
}
