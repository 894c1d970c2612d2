// Messages that the server has not yet acknowledged. They are sent one at a time, in order, and
// each keeps its id across retries and reloads, so none is lost or duplicated.
// An outbox is kept in localStorage, and its tab holds a Web Lock on the storage key. A record
// whose lock is free belongs to a closed tab, and any other tab adopts it.
//
// An outbox is stored for the whole browser, and its tab holds a Web Lock on the storage key. A
// record whose lock is free belongs to a closed tab, and any other tab adopts it.

import { createId, createTextButton, localStore, sleep, sleepWithBackoff } from "./dom.js";
import { t } from "./i18n.js";
import { localizeNotice } from "./notices.js";

// An older message returns to the draft, because it may be out of date.
const MAX_AUTO_SEND_AGE_MS = 86400 * 1000;

export const hasStoredOutbox = (prefix) =>
  localStore.listKeys(prefix).some((key) => key.includes(" outbox "));

// Plain HTTP has no Web Locks. There, a chat adopts every record, but only if `isStarting`.
export async function adoptOutboxes(chat, isStarting) {
  for (const key of localStore.listKeys(`${chat.scope} outbox `)) {
    const adoptRecord = (available) => {
      const record = available && !chat.destroyed && localStore.get(key);
      if (!record) return;
      localStore.set(key, null);
      chat.getConversation(record.id).outbox.restore(record.entries);
    };
    if (navigator.locks) await navigator.locks.request(key, { ifAvailable: true }, adoptRecord);
    else adoptRecord(isStarting);
  }
}

export class Outbox {
  entries = [];
  #running = false;
  #key;
  #releaseLock;

  constructor(conversation) {
    this.conversation = conversation;
    this.#key = `${conversation.scope} outbox ${Date.now()} ${createId()}`;
  }

  get nextEntry() {
    return this.entries.find((entry) => !entry.rejected);
  }

  add(text, uploads, id = createId(), queuedAt = Date.now()) {
    const view = this.conversation.getUserMessage(id);
    view.showPending(text, uploads);
    this.conversation.messageList.insertView(view);
    this.entries.push({ id, text, uploads, view, queuedAt });
    this.conversation.markStarted();
    this.#flush();
    return id;
  }

  restore(entries) {
    const { conversation } = this;
    const expired = [];
    for (const { id, text, files, queuedAt } of entries) {
      if (conversation.getUserMessage(id).stored) continue;
      const uploads = conversation.restoreUploads(files);
      if (Date.now() - queuedAt > MAX_AUTO_SEND_AGE_MS) expired.unshift([text, uploads]);
      else this.add(text, uploads, id, queuedAt);
    }
    for (const message of expired) conversation.draft.prepend(...message);
    conversation.save();
  }

  // Called on the response or the `message.accepted` event, whichever comes first.
  removeEntry(id) {
    this.entries = this.entries.filter((entry) => entry.id !== id);
    this.save();
  }

  async #flush() {
    this.save();
    if (this.#running) return;
    this.#running = true;
    for (let entry, failureCount = 0; (entry = this.nextEntry) && !this.conversation.discarded;) {
      try {
        await this.#sendEntry(entry);
        failureCount = 0;
      } catch (error) {
        if (!this.entries.includes(entry)) continue;
        if (!error.retryable) this.#handleRejection(entry, error);
        else {
          entry.view.clearNotices();
          entry.view.addNotice(error.status ? error : { message: t("waiting") });
          await (error.retryAfter ? sleep(error.retryAfter) : sleepWithBackoff(failureCount++));
        }
      }
    }
    this.#running = false;
  }

  async #sendEntry({ id, text, uploads, view }) {
    for (const upload of uploads) {
      await upload.done;
      if (upload.error) throw upload.error;
    }
    if (this.conversation.discarded) return;
    const getFileIds = (voice) =>
      uploads.filter((upload) => upload.voice === voice).map((upload) => upload.id);
    const body = { id, text, files: getFileIds(false), voice: getFileIds(true)[0] };
    const { turn } = await this.conversation.request("POST", "/messages", body);
    if (!view.stored) view.clearNotices();
    this.conversation.addToTurn(view, turn);
    this.removeEntry(id);
  }

  #handleRejection(entry, error) {
    const { view, uploads } = entry;
    const { chat, messageList } = this.conversation;
    const editMessage = () => {
      messageList.remove(view);
      this.removeEntry(entry.id);
      chat.composer.restoreDraft(entry);
    };
    const retryMessage = () => {
      entry.rejected = false;
      view.clearNotices();
      for (const upload of uploads) if (upload.error) upload.start();
      this.#flush();
    };
    entry.rejected = true;
    view.clearNotices();
    view.addNotice(
      error, createTextButton(t("retry"), retryMessage), createTextButton(t("edit"), editMessage),
    );
    view.notices.firstChild.classList.add("failure");
    this.save();
    if (!this.conversation.isCurrent) return;
    if (error.code !== "reply_in_progress") return chat.announce(localizeNotice(error));
    editMessage();
    chat.composer.showWaitHint();
  }

  save() {
    const { conversation } = this;
    const entries = this.entries.map(({ id, text, uploads, queuedAt }) => ({
      id,
      text,
      queuedAt,
      files: uploads.map((upload) => upload.record),
    }));
    if (!conversation.discarded) {
      const record = { id: conversation.id, entries, savedAt: Date.now() };
      if (entries.length) this.#acquireLock();
      localStore.set(this.#key, entries.length ? record : null);
    }
    if (conversation.discarded || !entries.length) {
      this.#releaseLock?.();
      this.#releaseLock = null;
    }
    conversation.notifyChange();
  }

  #acquireLock() {
    if (this.#releaseLock) return;
    const released = new Promise((resolve) => (this.#releaseLock = resolve));
    navigator.locks?.request(this.#key, () => released).catch(() => {});
  }
}
