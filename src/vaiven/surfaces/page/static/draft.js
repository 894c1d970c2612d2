// A conversation's unsent text and files. Each tab stores its own draft. The latest one is also
// stored for the whole browser, so that it outlives its tab.

import { localStore, sessionStore } from "./dom.js";

export class Draft {
  text = "";
  uploads = [];
  #key;
  #record;
  // Copied from another tab, which may still be open, and not edited since.
  #inherited;

  constructor(conversation) {
    this.conversation = conversation;
    this.#key = this.#currentKey;
    const ownRecord = sessionStore.get(this.#key);
    this.#record = ownRecord ?? localStore.get(this.#key);
    this.#inherited = !ownRecord && Boolean(this.#record);
  }

  get #currentKey() {
    return `${this.conversation.scope} draft ${this.conversation.key}`;
  }

  get isEmpty() {
    return !this.text && !this.uploads.length;
  }

  // Attaching a file creates the server's conversation before the first message.
  get conversationId() {
    return this.#record?.content.id ?? null;
  }

  load() {
    const { text = "", files = [] } = this.#record?.content ?? {};
    this.prepend(text, this.conversation.restoreUploads(files));
  }

  prepend(text, uploads = []) {
    this.text = [text, this.text].filter(Boolean).join("\n");
    this.uploads.unshift(...uploads);
  }

  clear() {
    this.text = "";
    this.uploads = [];
    this.save();
  }

  // Drops an inherited copy once the other tab has sent the original.
  dropIfSent() {
    if (!this.#inherited || localStore.get(this.#key)) return;
    this.clear();
    this.conversation.notifyChange();
  }

  save() {
    const { text, conversation } = this;
    if (conversation.discarded) return;
    const key = this.#currentKey;
    const files = this.uploads.filter((upload) => !upload.error).map((upload) => upload.record);
    const content = text || files.length ? { id: conversation.id, text, files } : undefined;
    const keyChanged = key !== this.#key;
    if (!keyChanged && JSON.stringify(content) === JSON.stringify(this.#record?.content)) return;
    if (keyChanged || !content) {
      sessionStore.set(this.#key, null);
      if (localStore.get(this.#key)?.savedAt === this.#record?.savedAt)
        localStore.set(this.#key, null);
    }
    this.#key = key;
    this.#inherited = false;
    this.#record = content && { content, savedAt: Date.now() };
    if (content) for (const storage of [sessionStore, localStore]) storage.set(key, this.#record);
  }
}
