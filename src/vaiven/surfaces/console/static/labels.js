// Labels for settings keys and values. Those not listed here are derived from their names.

const LABELS = {
  timezone: "Time zone",
  "input.asr": "Transcriber",
  "input.asr_languages": "Spoken languages",
  "input.merge_seconds": "Merge window, in seconds",
  "input.merge_messages": "Messages per turn",
  "output.tts": "Text to speech",
  "output.tts.service": "Speech service",
  "output.tts.voice": "Default voice",
  "output.tts.voices": "Voices by language",
  "output.tts.when": "Speak",
  "page.starters": "Starter questions",
  "access.anonymous": "Anonymous visitors",
  "access.origins": "Allowed sites",
  "access.token_hours": "Token life, in hours",
  "access.visitor_per_minute": "Limit per visitor",
  "access.address_per_minute": "Limit per address",
  "access.anonymous_per_day": "Daily limit",
  "access.anonymous_mb_per_day": "Daily uploads, in MB",
};

const VALUE_LABELS = {
  llm: "The file",
  system: "Its text",
  auto: "Automatic",
  voice: "In answer to voice",
};

export const SECTIONS = {
  "": ["Agent", "Who answers, and what it is told."],
  input: ["Input", "What a person can send, and how it reaches the model."],
  output: ["Output", "What a person sees and hears."],
  page: ["Page", "The look of the chat page and the widget."],
  access: ["Access", "Who may chat, and how much."],
};

function humanizeName(name) {
  const words = name.split(".").at(-1).replaceAll("_", " ");
  return words[0].toUpperCase() + words.slice(1);
}

export const getKeyLabel = (key) => LABELS[key] ?? humanizeName(key);
export const getValueLabel = (value) => VALUE_LABELS[value] ?? humanizeName(value);

// Adapts help text that was written for the settings file, where a key can be absent.
export const getHelpText = ({ help, kind }) =>
  help
    .replace(" Absent: off.", kind === "table" ? "" : "$&")
    .replace(" An agent has this, `steps` or `function`.", "")
    .replace("Absent:", "If empty:");

export const getParentKey = (key) => key.slice(0, Math.max(0, key.lastIndexOf(".")));

// Returns whether `key` has any effect, given the other `values`.
export function isApplicable(key, values, agent) {
  if (["model", "fallback_model"].includes(key)) return agent.answers_with === "model";
  if (key.startsWith("input.merge_")) return values["input.send_mode"] === "interruptible";
  if (["input.attachment_types", "input.max_attachments"].includes(key))
    return values["input.attachments"] !== "off";
  return values[getParentKey(key)] !== false;
}
