// The message input. Its controls follow the agent's input policy.

import {
  createIcon, createIconButton, createTextButton, h, hasKeyboard, setChildren,
} from "./dom.js";
import { formatFileSize, formatNumber, t } from "./i18n.js";
import { localizeNotice } from "./notices.js";
import { Recorder } from "./recorder.js";
import { Upload } from "./upload.js";

export class Composer {
  recorder = new Recorder();
  field = h("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: t("message"),
    "aria-label": t("message"),
    oninput: () => this.#handleInput(),
    onkeydown: (event) => this.#handleKeyDown(event),
    onpaste: (event) => this.#handlePaste(event),
  });
  #filePicker = h("input.files", {
    type: "file",
    hidden: true,
    onchange: () => this.#handleFilesPicked(this.#filePicker),
  });
  #voicePicker = h("input.voice", {
    type: "file",
    hidden: true,
    accept: "audio/*,.opus,.amr",
    onchange: () => this.#handleFilesPicked(this.#voicePicker, true),
  });
  #attachButton = createIconButton("attach", t("attach"), () => this.#filePicker.click());
  #audioFileButton = createIconButton("audio", t("audioFile"), () => this.#voicePicker.click());
  #micButton = createIconButton("mic", t("record"), () => this.#recordVoice());
  #stopButton = createIconButton("stop", t("stop"), () => this.#stopReply(), ".primary.stop");
  #sendButton = createIconButton("send", t("send"), () => this.submit(), ".primary");
  #chipList = h("div.tray");
  #hint = h("div.hint", { role: "alert" });
  #inputRow = h(
    "div.row",
    {},
    this.#attachButton,
    this.#audioFileButton,
    h("div.field", {}, this.field),
    // Stop takes no other button's position, so that a second tap on Send cannot hit it.
    this.#stopButton,
    this.#micButton,
    this.#sendButton,
  );
  element = h(
    "div.composer",
    {},
    this.#hint,
    h(
      "div.box",
      {},
      this.#chipList,
      this.#inputRow,
      this.recorder.element,
      this.#filePicker,
      this.#voicePicker,
    ),
  );

  // The error that `#hint` displays, if any.
  #error;
  // An optional function that returns whether the hint's cause still exists.
  #hintApplies;
  #rejectedChips = [];

  constructor(chat) {
    this.chat = chat;
    // A tap that took the focus would close a phone's keyboard between messages.
    this.#sendButton.onmousedown = this.#stopButton.onmousedown = (event) => event.preventDefault();
  }

  get #draft() {
    return this.chat.conversation.draft;
  }

  get #mustWait() {
    return this.chat.agent.send_mode === "single_turn" && this.chat.conversation.busy;
  }

  get #validUploads() {
    return this.#draft.uploads.filter((upload) => !upload.error);
  }

  get #isEmpty() {
    return !this.field.value.trim() && !this.#validUploads.length;
  }

  get acceptsFiles() {
    return this.chat.agent.attachments.max_count > 0 || this.chat.agent.voice !== "off";
  }

  // Puts an unsent message back in the draft.
  restoreDraft({ text, uploads }) {
    this.#draft.prepend(text, uploads);
    this.#saveDraft();
    this.field.focus();
  }

  createUpload(conversation, file, voice) {
    const upload = new Upload(conversation, file, voice);
    const removeUpload = () => {
      this.#removeUpload(upload);
      this.field.focus();
    };
    const { voice: voiceMode } = this.chat.agent;
    const canBeVoice = !voice && voiceMode !== "off" && file.type.startsWith("audio/");
    const toggleVoice = ({ target }) => {
      upload.voice = target.checked;
      this.#saveDraft();
    };
    const voiceToggle = h(
      "label", {}, h("input", { type: "checkbox", onchange: toggleVoice }), t("asVoice"),
    );
    if (canBeVoice) upload.details.append(voiceToggle);
    upload.element.append(createIconButton("close", t("remove", upload.name), removeUpload));
    return upload;
  }

  addFiles(files, asVoice = false) {
    const { attachments, voice: voiceMode, max_bytes } = this.chat.agent;
    let limitError;
    for (const file of files) {
      const isAudio = file.type.startsWith("audio/") || /\.(opus|amr|weba)$/i.test(file.name);
      const voice =
        asVoice || (isAudio && voiceMode !== "off" && !attachments.types.includes("audio"));
      const countError = this.#getCountError([...this.#validUploads, { voice }]);
      limitError ??= countError;
      if (countError) continue;
      const upload = this.createUpload(this.chat.conversation, file, voice);
      this.#draft.uploads.push(upload);
      // Only the server detects a file's type, so reject only what exceeds every type's limit.
      const types = voice ? ["audio"] : attachments.types;
      const maxBytes = Math.max(...types.map((type) => max_bytes[type]));
      const likelyType = attachments.extension_types[file.name.toLowerCase().match(/\.\w+$/)];
      const reportedBytes = types.includes(likelyType) ? max_bytes[likelyType] : maxBytes;
      if (file.size > maxBytes)
        upload.reject({ message: t("tooLarge", formatFileSize(reportedBytes)) });
      else upload.start();
    }
    this.#saveDraft();
    this.showHint(limitError);
    // New settings may lift the limit.
    this.#hintApplies = () => this.chat.agent.attachments.max_count === attachments.max_count;
  }

  submit() {
    const [text, uploads] = [this.field.value.trimEnd(), this.#validUploads];
    const maxLength = this.chat.agent.max_text_characters;
    if (this.#isEmpty) return;
    if (this.#mustWait) return this.showWaitHint();
    if (text.length > maxLength && [...text].length > maxLength)
      return this.showHint(t("tooLong", formatNumber(maxLength)));
    if (this.#getCountError(uploads)) return this.showHint(this.#getCountError(uploads));
    const rejected = this.#draft.uploads.filter((upload) => upload.error);
    if (rejected.length) return this.#confirmSendWithout(rejected);
    const hadFocus = this.#sendButton.matches(":focus");
    this.#draft.clear();
    this.#saveDraft();
    this.chat.sendMessage(text, uploads);
    if (hadFocus) this.field.focus();
  }

  showHint(text, ...children) {
    this.#error = this.#hintApplies = null;
    setChildren(
      this.#hint, text && h("p", {}, createIcon("warning"), h("span", {}, text), ...children),
    );
  }

  showWaitHint() {
    this.showHint(t("wait"));
    this.#hintApplies = () => this.#mustWait;
  }

  showError(error) {
    this.showHint(localizeNotice(error));
    this.#error = error;
  }

  // With `onlyRetryable`, keeps a permanent error.
  clearError(onlyRetryable) {
    if (onlyRetryable ? this.#error?.retryable : this.#error) this.showHint();
  }

  update() {
    const { agent, conversation } = this.chat;
    this.#renderDraft();
    const { max_count, media_types, extensions } = agent.attachments;
    const acceptsVoice = agent.voice !== "off";
    const wildcards = [acceptsVoice && "audio/*", media_types.includes("text/plain") && "text/*"];
    this.#filePicker.accept = [...media_types, ...extensions, ...wildcards.filter(Boolean)].join();
    // An agent whose tools take any file has this type.
    if (media_types.includes("application/octet-stream")) this.#filePicker.accept = "";
    this.#filePicker.multiple = max_count > 1;
    this.#attachButton.hidden = !max_count;
    this.#audioFileButton.hidden = !acceptsVoice || max_count > 0;
    this.#micButton.hidden = !acceptsVoice || this.field.value !== "";
    this.#stopButton.hidden = !conversation.isReplying;
    this.#sendButton.disabled = this.#isEmpty || this.#mustWait;
    if (this.#hintApplies?.() === false) this.showHint();
  }

  #getCountError(uploads) {
    const maxCount = this.chat.agent.attachments.max_count;
    const voiceCount = uploads.filter((upload) => upload.voice).length;
    if (voiceCount > 1) return t("oneVoice");
    if (uploads.length - voiceCount > maxCount)
      return maxCount ? t("tooMany", maxCount) : t("noFiles");
  }

  #confirmSendWithout(rejected) {
    const sendRest = () => {
      for (const upload of rejected) this.#removeUpload(upload);
      this.submit();
    };
    const names = rejected.map((upload) => upload.name).join(", ");
    this.showHint(t("fileRefused", names), createTextButton(t("sendWithout"), sendRest));
  }

  #removeUpload(upload) {
    upload.discard();
    this.#draft.uploads = this.#draft.uploads.filter((other) => other !== upload);
    this.#saveDraft();
  }

  #handleInput() {
    this.#draft.text = this.field.value;
    this.#saveDraft();
  }

  #saveDraft() {
    this.showHint();
    this.#draft.save();
    this.update();
  }

  #renderDraft() {
    const { text, uploads } = this.#draft;
    const [field, chipList] = [this.field, this.#chipList];
    if (field.value !== text) field.value = text;
    field.parentNode.dataset.text = text;
    const chips = uploads.map((upload) => upload.element);
    for (const chip of [...chipList.children]) if (!chips.includes(chip)) chip.remove();
    const addedChips = chips.filter((chip) => chip.parentNode !== chipList);
    chipList.append(...addedChips);
    // Scroll to a rejected file in preference to the newest one.
    const rejected = uploads.filter((upload) => upload.error).map((upload) => upload.element);
    const newlyRejected = rejected.find((chip) => !this.#rejectedChips.includes(chip));
    const target = newlyRejected ?? (!rejected.length && addedChips.at(-1));
    this.#rejectedChips = rejected;
    if (target) chipList.scrollTop = target.offsetTop - 8;
  }

  #handleKeyDown(event) {
    // Safari ends a composition before its Enter arrives, and marks that key with 229.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229)
      return;
    if (!hasKeyboard() && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.submit();
  }

  #handlePaste(event) {
    const { files, types } = event.clipboardData;
    // Spreadsheet cells paste as both text and an image. A copied file's text is only its name.
    const text = event.clipboardData.getData("text/plain").trim();
    const isFileName = files.length && text.includes(files[0].name) && !types.includes("text/html");
    if (!files.length || (text && !isFileName)) return;
    event.preventDefault();
    this.addFiles(files);
  }

  #handleFilesPicked(picker, asVoice) {
    this.addFiles([...picker.files], asVoice);
    picker.value = "";
    if (hasKeyboard()) this.field.focus();
  }

  #stopReply() {
    this.chat.conversation.stopReply();
    if (hasKeyboard()) this.field.focus();
  }

  async #recordVoice() {
    if (this.recorder.active) return;
    const { agent, speech } = this.chat;
    speech.stop();
    this.showHint();
    try {
      const hideInput = () => (this.#inputRow.hidden = true);
      const { file, outcome } = await this.recorder.record(agent.max_bytes.audio, hideInput);
      if (outcome === "discard" || !file.size) return;
      // The recording goes to the conversation that is current when it ends.
      this.addFiles([file], true);
      if (outcome === "send") this.submit();
      else this.showHint(t("micLost"));
    } catch ({ message }) {
      this.showHint(message, createTextButton(t("audioFile"), () => this.#voicePicker.click()));
    } finally {
      this.#inputRow.hidden = false;
      (hasKeyboard() ? this.field : this.#micButton).focus();
    }
  }
}
