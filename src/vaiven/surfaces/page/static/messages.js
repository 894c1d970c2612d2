// The views of user messages and agent replies.

import {
  createIcon, createIconButton, createTextButton, h, setButtonIcon, setChildren,
} from "./dom.js";
import { formatFileSize, formatTimestamp, t } from "./i18n.js";
import { MarkupView, createCopyButton } from "./markup.js";
import { hideRecordingName, localizeNotice } from "./notices.js";
import { StepList } from "./steps.js";

function renderFileLink({ name, size, url }) {
  const title = h("b", { dir: "auto" }, hideRecordingName(name));
  const details = h("span.words", {}, title, h("small", {}, formatFileSize(size)));
  const link = { href: url, download: name, target: "_blank", rel: "noopener" };
  return h("a.chip", link, h("span.thumbnail", {}, createIcon("file")), details);
}

function renderPart(part) {
  const { type, name, url } = part;
  if (type === "text") {
    const voiceLabel = part.recording && h("small.spoken", {}, createIcon("mic"), t("voice"));
    return h("div.bubble", {}, voiceLabel, h("p", { dir: "auto" }, part.text));
  }
  // Media that the browser cannot decode, such as a HEIC photo, becomes a download link.
  const media = { src: url, onerror: () => view.replaceWith(renderFileLink(part)) };
  const label = hideRecordingName(name);
  const player = { controls: true, preload: "metadata", "aria-label": label, ...media };
  const renderImage = () => h("img", { alt: name, loading: "lazy", ...media });
  const renderers = {
    image: () => h("a.picture", { href: url, target: "_blank", rel: "noopener" }, renderImage()),
    video: () => h("video", { playsInline: true, ...player }),
    audio: () =>
      h(
        "div.sound",
        {},
        h("audio", player),
        part.transcript && h("p", { dir: "auto" }, part.transcript),
      ),
  };
  const view = renderers[type]?.() ?? renderFileLink(part);
  return view;
}

class MessageView {
  parts = h("div.parts");
  notices = h("div.notes");
  #noticeTexts = new Set();

  addNotice(notice, ...children) {
    if (this.#noticeTexts.has(notice.message)) return;
    this.#noticeTexts.add(notice.message);
    this.notices.append(
      h("p.note", {}, createIcon("warning"), h("span", {}, localizeNotice(notice)), ...children),
    );
  }

  clearNotices() {
    this.#noticeTexts.clear();
    setChildren(this.notices);
  }
}

export class UserMessageView extends MessageView {
  // The message sorts last until the server assigns its turn.
  order = Infinity;
  #recording;
  #resent;
  element = h("div.message.user", {}, h("span.unseen", {}, t("youSaid")), this.parts, this.notices);

  constructor(conversation) {
    super();
    this.conversation = conversation;
  }

  // A recording that was not transcribed stays playable, and can be sent again.
  addNotice(notice, ...children) {
    if (notice.code !== "asr_failed" || !this.voice) return super.addNotice(notice, ...children);
    if (this.#resent) return;
    const retry = createTextButton(t("retry"), () =>
      this.conversation.resendRecording(this.#recording),
    );
    super.addNotice(notice, retry);
  }

  markResent() {
    this.#resent = true;
    this.clearNotices();
  }

  showPending(text, uploads) {
    this.element.classList.add("sending");
    setChildren(
      this.parts,
      ...uploads.map((upload) => upload.element),
      text && renderPart({ type: "text", text }),
    );
  }

  setTurn(turn) {
    this.order = turn * 2;
    this.element.classList.remove("sending");
  }

  render({ turn, parts, notices = [], created_at }) {
    this.setTurn(turn);
    this.stored = true;
    this.parts.title = formatTimestamp(created_at);
    this.clearNotices();
    setChildren(this.parts, ...parts.map(renderPart));
    this.#recording = parts.find((part) => part.purpose === "voice");
    this.voice = this.parts.children[parts.indexOf(this.#recording)];
    const recordingId = this.#recording?.id ?? parts.find((part) => part.recording)?.recording;
    if (recordingId) this.conversation.trackRecording(recordingId, this);
    notices.forEach((notice) => this.addNotice(notice));
  }

  showTranscript(text) {
    this.voice?.replaceWith(renderPart({ type: "text", text, recording: true }));
    this.voice = null;
  }
}

// One per turn. A new attempt replaces the previous attempt's content.
export class ReplyView extends MessageView {
  steps = new StepList();
  #body = h("div");
  #typingIndicator = h(
    "div.dots", { role: "img", "aria-label": t("writing") }, h("i"), h("i"), h("i"),
  );
  #actions = h("div.actions");
  #listenButton = createIconButton("sound", t("listen"), () =>
    this.conversation.toggleSpeech(this),
  );
  #partElements = new Map();
  element = h(
    "div.message.reply",
    {},
    h("span.unseen", {}, t("theySaid")),
    this.steps.element,
    this.#body,
    this.parts,
    this.#typingIndicator,
    this.notices,
    this.#actions,
  );

  constructor(conversation, turn) {
    super();
    Object.assign(this, { conversation, turn, order: turn * 2 + 1 });
    this.startAttempt();
  }

  startAttempt(id) {
    Object.assign(this, { id, status: null, speech: null, markup: new MarkupView() });
    this.#partElements.clear();
    this.clearNotices();
    // Tool calls continue after a merge, and the next attempt starts only when all have ended.
    if (id) this.steps.interrupt();
    setChildren(this.parts);
    setChildren(this.#actions, this.#listenButton);
    setChildren(this.#body, this.markup.element);
    this.#typingIndicator.hidden = false;
    this.#listenButton.hidden = true;
    this.element.setAttribute("aria-busy", "true");
  }

  applyPatch(patch) {
    this.markup.applyPatch(patch);
    this.#typingIndicator.hidden = true;
  }

  restoreStep(status) {
    this.steps.update(status);
    if (this.status) this.steps.interrupt();
  }

  addPart(part) {
    if (part.purpose === "speech") {
      this.speech = part.url;
      this.#listenButton.hidden = false;
    } else if (part.type === "text") {
      if (this.status !== "completed") this.parts.append(h("p.early", { dir: "auto" }, part.text));
    } else if (!this.#partElements.has(part.id)) {
      this.#partElements.set(part.id, this.parts.appendChild(renderPart(part)));
    }
  }

  setPlaying(playing) {
    setButtonIcon(
      this.#listenButton, playing ? "audio" : "sound", t(playing ? "stopListening" : "listen"),
    );
    this.#listenButton.hidden = !playing && !this.speech;
  }

  // The final HTML includes the text parts that `addPart` showed early.
  finish(status, parts = [], feedback) {
    const text = parts
      .map((part) => part.text)
      .filter(Boolean)
      .join("\n\n");
    this.status = status;
    this.markup.flush();
    this.#typingIndicator.hidden = true;
    this.element.removeAttribute("aria-busy");
    this.steps.interrupt();
    if (status !== "failed")
      for (const line of this.element.querySelectorAll(".early")) line.remove();
    setChildren(
      this.#actions,
      status === "stopped" && h("small", {}, t("stopped")),
      text && createCopyButton(t("copy"), () => text),
      this.#listenButton,
      ...(status === "completed" ? this.#createFeedbackButtons(feedback) : []),
    );
  }

  // Keeps the partial text until a retry replaces it.
  showFailure(error) {
    this.clearNotices();
    this.finish("failed");
    this.addNotice(error, createTextButton(t("retry"), () => this.conversation.retryReply(this)));
    this.notices.firstChild.classList.add("failure");
  }

  render({ id, status, parts, notices = [], feedback }, html) {
    this.startAttempt(id);
    if (status === "failed") {
      this.showFailure(notices[0]);
      return parts.forEach((part) => this.addPart(part));
    }
    this.applyPatch({ keep: 0, html, closed: 0 });
    parts.forEach((part) => this.addPart(part));
    notices.forEach((notice) => this.addNotice(notice));
    this.finish(status, parts, feedback);
  }

  #createFeedbackButtons(selected) {
    const select = (feedback) => {
      selected = feedback;
      for (const button of buttons) button.setAttribute("aria-pressed", button.value === selected);
    };
    const buttons = Object.entries({ positive: "good", negative: "bad" }).map(
      ([value, labelKey]) => {
        const sendFeedback = async () => {
          const previous = selected;
          select(selected === value ? null : value);
          if (!(await this.conversation.sendFeedback(this.id, selected))) select(previous);
        };
        return Object.assign(createIconButton("thumb", t(labelKey), sendFeedback, `.${labelKey}`), {
          value,
        });
      },
    );
    select(selected);
    return buttons;
  }
}
