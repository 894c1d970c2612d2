// One file upload, and the chip that shows its progress.

import { ApiError } from "./api.js";
import { createIcon, h, setChildren, sleep, sleepWithBackoff } from "./dom.js";
import { formatFileSize, formatPercent, t } from "./i18n.js";
import { hideRecordingName, localizeExtent, localizeNotice } from "./notices.js";
import { createFileKey, deleteFile, loadFile, storeFile } from "./retention.js";

const THUMBNAIL_PIXELS = 96;

export class Upload {
  #thumbnail = h("span.thumbnail");
  #statusText = h("small", { "aria-live": "off" });
  #progressBar = h("i.progress", { hidden: true });
  #controller = new AbortController();
  #cacheKey;
  #cacheWrite;
  #content;
  details = h("span.words");

  // `file` is a File, or a `record` that was stored before a reload.
  constructor(conversation, file, voice) {
    Object.assign(this, { conversation, file, voice, id: file.id });
    this.#cacheKey = file.cacheKey ?? createFileKey();
    this.name = hideRecordingName(file.name);
    setChildren(
      this.details, h("b", { dir: "auto", title: this.name }, this.name), this.#statusText,
    );
    this.element = h("div.chip", {}, this.#thumbnail, this.details, this.#progressBar);
    this.#thumbnail.append(createIcon(voice || file.type.startsWith("audio") ? "audio" : "file"));
    if (file.type.startsWith("image/")) this.#drawThumbnail().catch(() => {});
  }

  get record() {
    const { name, size, type } = this.file;
    return { id: this.id, cacheKey: this.#cacheKey, name, size, type, voice: this.voice };
  }

  // `done` resolves when the upload has finished. On failure, `error` is set.
  start() {
    this.error = null;
    this.done = this.#sendFile().catch((error) => this.reject(error));
    return this;
  }

  reject(error) {
    this.error = error;
    this.#showStatus(localizeNotice(error).replace(`${this.name}: `, ""));
    this.conversation.save();
  }

  discard() {
    this.cancel();
    if (this.id) this.conversation.request("DELETE", `/files/${this.id}`).catch(() => {});
  }

  cancel() {
    this.#controller.abort();
    this.#releaseContent();
  }

  // XMLHttpRequest reports an unreadable file as a network failure, so read it first. The copy
  // is also immune to later changes on disk.
  async #readContent() {
    const { file } = this;
    const readBytes = async () => new Blob([await file.arrayBuffer()], { type: file.type });
    const content = await (file.cacheKey ? loadFile(file.cacheKey) : readBytes().catch(() => {}));
    if (!content) throw new ApiError("unreadable", t("fileUnreadable"));
    if (!file.cacheKey) this.#cacheWrite = storeFile(this.#cacheKey, content);
    return content;
  }

  async #releaseContent() {
    await this.#cacheWrite;
    this.#content = null;
    await deleteFile(this.#cacheKey);
  }

  async #sendFile() {
    const { signal } = this.#controller;
    const { conversation, file } = this;
    if (this.id) {
      this.#showStatus(formatFileSize(file.size));
      // The server deletes an upload that stays unsent for long.
      return void this.#fetchStatus().then((status) => status && this.#pollStatus(status));
    }
    this.#showStatus(t("uploading"), 0);
    const content = (this.#content ??= await this.#readContent());
    for (let failureCount = 0; !conversation.discarded; failureCount++) {
      const form = new FormData();
      form.append("purpose", this.voice ? "voice" : "attachment");
      form.append("file", content, file.name);
      this.#showStatus(t("uploading"), 0);
      try {
        const uploaded = await conversation.uploadFile(form, signal, (progress) =>
          progress < 1
            ? this.#showStatus(t("uploading", formatPercent(progress)), progress)
            : this.#showStatus(t("reading"), 0),
        );
        // The stored record has no id, so the next chat needs the cached file.
        if (conversation.discarded) return;
        this.id = uploaded.id;
        conversation.save();
        this.#releaseContent();
        return void this.#pollStatus(uploaded);
      } catch (error) {
        if (signal.aborted) this.#releaseContent();
        if (signal.aborted || !error.retryable) throw error;
        this.#showStatus(t("waiting"));
        await (error.retryAfter ? sleep(error.retryAfter) : sleepWithBackoff(failureCount));
      }
    }
  }

  // Resolves to null after a retryable error.
  #fetchStatus() {
    return this.conversation
      .request("GET", `/files/${this.id}`)
      .catch((error) => (error.retryable ? null : { error }));
  }

  async #pollStatus(file) {
    while (file.status === "reading") {
      this.#showStatus(t("reading", formatPercent(file.progress)), file.progress ?? 0);
      await sleep(0.6);
      if (this.#controller.signal.aborted || !this.element.isConnected)
        return this.#showStatus(formatFileSize(file.size));
      file = (await this.#fetchStatus()) ?? file;
    }
    if (file.error) return this.reject(file.error);
    const details = [
      formatFileSize(file.size), localizeExtent(file), ...file.notices.map(localizeNotice),
    ];
    this.#showStatus(details.filter(Boolean).join(" · "));
  }

  #showStatus(text, progress) {
    this.#statusText.setAttribute("aria-live", this.error ? "assertive" : "off");
    this.#statusText.textContent = text;
    this.element.classList.toggle("refused", Boolean(this.error));
    this.#progressBar.hidden = progress === undefined;
    this.#progressBar.style.width = `${(progress || 1) * 100}%`;
    this.#progressBar.classList.toggle("unknown", !progress);
  }

  // A canvas needs no `blob:` in a host page's policy, and never runs an SVG.
  async #drawThumbnail() {
    const image = await createImageBitmap(this.file);
    const canvas = h("canvas", { width: THUMBNAIL_PIXELS, height: THUMBNAIL_PIXELS });
    const side = Math.min(image.width, image.height);
    const crop = [(image.width - side) / 2, (image.height - side) / 2, side, side];
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    context.drawImage(image, ...crop, 0, 0, THUMBNAIL_PIXELS, THUMBNAIL_PIXELS);
    image.close();
    setChildren(this.#thumbnail, canvas);
  }
}
