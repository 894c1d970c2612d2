// UI strings and locale formatting. spanish-strings.js has the Spanish for each string.

const USER_LOCALE = navigator.languages.find((tag) => /^(en|es)\b/i.test(tag)) ?? "en";
export const LANGUAGE = USER_LOCALE.slice(0, 2).toLowerCase();

const STRINGS = {
  attach: "Attach files",
  audioFile: "Send an audio file",
  asVoice: "Send as voice",
  bad: "Bad reply",
  cancel: "Cancel",
  chat: "Chat",
  close: "Close",
  closeChat: "Close the chat",
  conversations: "Conversations",
  copied: "Copied",
  copy: "Copy",
  copyCode: "Copy the code",
  delete: "Delete",
  deleteNamed: "Delete {}",
  deleteSure: "Delete for good?",
  discard: "Discard the recording",
  done: "done",
  drop: "Drop files here",
  earlier: "Earlier messages",
  edit: "Edit",
  failed: "failed",
  good: "Good reply",
  greeting: "How can I help?",
  interrupted: "interrupted",
  latest: "Go to the latest message",
  listen: "Listen",
  message: "Message",
  messages: "Messages",
  more: "Show more",
  mute: "Mute speech",
  new: "New conversation",
  none: "No conversations yet.",
  openChat: "Open the chat",
  reading: "Reading… {}",
  reconnecting: "Reconnecting…",
  record: "Record a voice message",
  recording: "Recording",
  remove: "Remove {}",
  retry: "Try again",
  running: "running",
  send: "Send",
  sendWithout: "Send the rest",
  sendRecording: "Send the recording",
  showImage: "Show image from {}",
  stop: "Stop the reply",
  stopListening: "Stop listening",
  stopped: "Stopped",
  theySaid: "Reply:",
  unmute: "Turn speech on",
  uploading: "Uploading… {}",
  voice: "Voice message",
  waiting: "Waiting to send…",
  working: "Working",
  writing: "Writing…",
  youSaid: "You:",

  closed: "This chat is not open to the public. Open it from the site where you sign in.",
  closedHint:
    "If it is yours, check the agent's name, and set anonymous = true in [agents.{}.access].",
  demoHint: "To switch, run `vaiven init` and name another model under [models] in vaiven.toml.",
  expired: "Your session has ended. Sign in again to go on.",
  fileHint: "A page opened from a file cannot use it. Serve the page: python -m http.server 3000",
  fileRefused: "{} cannot be sent.",
  fileUnreadable: "This is a folder, or a file that is no longer there. Attach the file again.",
  listenFailed: "The audio could not be played. Check your connection.",
  micDenied: "The microphone is blocked. Allow it in this site's settings, beside the address.",
  micInsecure: "Browsers allow the microphone only on secure (https) pages.",
  micLost: "The recording stopped. What was recorded is ready to send.",
  micMissing: "No microphone could be used.",
  noAgent: "There is no chat at this address.",
  noFiles: "This chat takes no attachments.",
  offline: "The chat cannot be reached.",
  offlineHint:
    "Check your connection. If this is your site, list {} in the agent's access.origins.",
  oneVoice: "A message takes one recording.",
  signIn: "Sign in to use this chat.",
  tooLarge: "Larger than the limit of {}.",
  tooLong: "A message takes up to {} characters.",
  tooMany: "Attachments per message: {} at most.",
  unavailable: "This chat is not available here.",
  wait: "You can send this when the reply ends.",
};

// The exports of `/widget-es.js`, once a Spanish browser has loaded it.
export let translations;
let translationsRequest;

// If the module cannot be loaded, the chat works in English.
export function loadTranslations(serverUrl) {
  if (LANGUAGE !== "es") return;
  return (translationsRequest ??= import(new URL("widget-es.js", serverUrl)).then(
    (module) => (translations = module), () => {},
  ));
}

export const t = (key, value = "") =>
  (translations?.STRINGS[key] ?? STRINGS[key]).replace("{}", () => value);

export const formatNumber = (value, options) => value.toLocaleString(USER_LOCALE, options);

export const formatPercent = (fraction) =>
  fraction ? formatNumber(fraction, { style: "percent" }) : "";

export function formatFileSize(bytes) {
  if (bytes < 2 ** 20) return `${Math.ceil(bytes / 1024)} KB`;
  return `${formatNumber(bytes / 2 ** 20, { maximumFractionDigits: 1 })} MB`;
}

const TIME_FORMAT = new Intl.DateTimeFormat(USER_LOCALE, { timeStyle: "short" });
const DATE_FORMAT = new Intl.DateTimeFormat(USER_LOCALE, { dateStyle: "medium" });

export function formatTimestamp(seconds) {
  const date = new Date(seconds * 1000);
  return (date.toDateString() === new Date().toDateString() ? TIME_FORMAT : DATE_FORMAT).format(
    date,
  );
}
