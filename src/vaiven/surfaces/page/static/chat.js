// The root component for one agent and one visitor: the header, a conversation and the composer.

import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import {
  createIcon, createIconButton, h, hasKeyboard, localStore, sessionStore, setAccent, setButtonIcon,
  setChildren,
} from "./dom.js";
import { Drawer } from "./drawer.js";
import { LANGUAGE, t } from "./i18n.js";
import { adoptOutboxes } from "./outbox.js";
import { isLoading, renderErrorPanel, renderStatusLine, renderWelcomePanel } from "./panels.js";
import { deleteExpired } from "./retention.js";
import { SpeechPlayer } from "./speech.js";

const LOADING_POLL_MS = 1500;
const SETTINGS_POLL_MS = 10000;
// Signed file URLs expire after a day.
const STALE_AFTER_MS = 20 * 3600 * 1000;

export class Chat {
  composer = new Composer(this);
  speech = new SpeechPlayer((previous, current) => {
    previous?.setPlaying(false);
    current?.setPlaying(true);
  });
  #drawer = new Drawer(this, (open) => {
    this.#main.inert = open;
    if (!open) this.#menuButton.focus();
  });
  #muted = localStore.get("muted");
  #menuButton = createIconButton("menu", t("conversations"), () => this.#drawer.toggle(true));
  #muteButton = createIconButton("sound", t("mute"), () => this.#setMuted(!this.#muted));
  #newButton = createIconButton("plus", t("new"), () => this.showConversation(null));
  #title = h("h2", { dir: "auto" });
  #connectionStatus = h("small", { role: "status" });
  #header = h(
    "div.bar",
    {},
    this.#menuButton,
    h("div.title", {}, this.#title, this.#connectionStatus),
    this.#muteButton,
    this.#newButton,
  );
  #status = h("div.status");
  #content = h("div.stage");
  #privacyNotice = h("p.privacy", { dir: "auto" });
  #liveRegion = h("div.unseen", { "aria-live": "polite" });
  #main = h(
    "div.main",
    {},
    this.#header,
    this.#status,
    this.#content,
    this.composer.element,
    this.#privacyNotice,
  );
  element = h(
    "div.app",
    { lang: LANGUAGE, dir: "ltr", "data-drop": t("drop") },
    this.#main,
    this.#drawer.element,
    this.#liveRegion,
  );
  // The current conversation, and others that have a draft or unsent messages.
  #conversations = new Set();
  #lifetime = new AbortController();
  #pollTimer;
  #isStarting;
  #initialText;

  // `onVisitorChange` replaces this chat, and gets the `initialText` for the next one.
  constructor(host, api, onVisitorChange, initialText) {
    Object.assign(this, { host, api });
    this.#initialText = initialText;
    api.onSuccess = () => this.composer.clearError(true);
    // A guest's unsent text carries over on sign-in. A signed-in user's text never does.
    api.onVisitorChange = () => {
      if (!this.destroyed) onVisitorChange(api.identity.anonymous && this.#takeUnsentText());
    };
    if (host.onClose) this.#header.append(createIconButton("down", t("closeChat"), host.onClose));
    if (host.hasAttribute("page")) this.#title.setAttribute("aria-level", 1);
    this.#addListeners();
    this.start();
  }

  get destroyed() {
    return this.#lifetime.signal.aborted;
  }

  get active() {
    return !this.destroyed && !this.host.hidden;
  }

  get #isReady() {
    return !this.element.matches(".unready");
  }

  get speechEnabled() {
    return this.agent.speech !== "off" && !this.#muted && !this.composer.recorder.active;
  }

  async start() {
    if (this.#isStarting) return;
    this.#isStarting = true;
    this.#closeConversations();
    this.element.classList.add("unready");
    setChildren(this.#content, h("div.problem", {}, createIcon("running")));
    try {
      await this.loadAgent();
      const prefix = `${this.api.baseUrl}${this.api.agentPath} `;
      this.scope = prefix + this.agent.visitor;
      deleteExpired(prefix);
      const key = `${this.scope} current`;
      await adoptOutboxes(this, true);
      if (this.destroyed) return;
      this.element.classList.remove("unready");
      await this.showConversation((sessionStore.get(key) ?? localStore.get(key))?.id ?? null);
      if (this.#initialText) this.composer.restoreDraft({ text: this.#initialText, uploads: [] });
      this.#initialText = null;
    } catch (error) {
      this.#showErrorPanel(error);
    } finally {
      this.#isStarting = false;
      this.#schedulePoll();
    }
  }

  destroy() {
    this.#lifetime.abort();
    this.composer.recorder.stop("discard");
    this.speech.close();
    this.#closeConversations();
  }

  #closeConversations() {
    for (const conversation of this.#conversations) conversation.close();
    this.#conversations.clear();
  }

  // Call when the widget opens or closes, or the tab's visibility changes.
  syncVisibility() {
    if (this.active) this.#pollAgent(true);
    if (!this.conversation) return;
    if (!this.active) {
      this.composer.recorder.stop("keep");
      this.conversation.stopSpeech();
    } else if (Date.now() - this.shownAt > STALE_AFTER_MS) {
      if (!this.conversation.busy && !this.composer.recorder.active) this.start();
    }
    this.conversation.eventStream.update();
  }

  focus() {
    const canType = hasKeyboard() && this.conversation;
    (canType ? this.composer.field : this.#header.lastChild).focus({ preventScroll: true });
  }

  async loadAgent() {
    const agent = await this.api.request("GET", this.api.agentPath);
    this.api.identity ??= { visitor: agent.visitor, anonymous: agent.anonymous };
    if (JSON.stringify(agent) === JSON.stringify(this.agent)) return;
    const { page, status } = agent;
    const isSamePage = JSON.stringify(page) === JSON.stringify(this.agent?.page);
    this.agent = agent;
    setAccent(this.element, page.accent);
    this.host.onAccent?.(page.accent);
    this.#title.textContent = page.title;
    if (this.host.hasAttribute("page")) document.title = page.title;
    this.#privacyNotice.textContent = page.privacy_notice;
    setChildren(this.#status, ...status.map(renderStatusLine));
    this.#muteButton.hidden = agent.speech === "off";
    this.#updateMuteButton();
    if (!this.conversation) return;
    this.composer.update();
    if (!isSamePage) this.#renderWelcome();
  }

  // Reloads the agent's settings, and replaces the error panel if the request succeeds.
  async refresh(verifyVisitor) {
    if (this.#isStarting) return;
    try {
      if (verifyVisitor) await this.api.verifyVisitor();
      await this.loadAgent();
      if (!this.destroyed) await (this.#isReady ? adoptOutboxes(this) : this.start());
    } catch (error) {
      if (!error.retryable && error.status !== 500 && this.#isReady) this.#showErrorPanel(error);
    }
    this.#schedulePoll();
  }

  #pollAgent(verifyVisitor) {
    if (this.active && !document.hidden) this.refresh(verifyVisitor);
  }

  #schedulePoll(isLoadingModel = this.agent?.status.some(isLoading)) {
    clearTimeout(this.#pollTimer);
    this.#pollTimer = setTimeout(
      () => this.#pollAgent(), isLoadingModel ? LOADING_POLL_MS : SETTINGS_POLL_MS,
    );
  }

  findConversation(key) {
    return [...this.#conversations].find((conversation) => conversation.key === key);
  }

  getConversation(key) {
    const conversation = this.findConversation(key) ?? new Conversation(this, key);
    this.#conversations.add(conversation);
    return conversation;
  }

  // A null `key` is the new conversation. A recording in progress continues.
  async showConversation(key) {
    const previous = this.conversation;
    const conversation = (this.conversation = this.getConversation(key));
    if (conversation === previous) return this.#focusComposer();
    previous?.stopSpeech();
    previous?.eventStream.update();
    for (const other of this.#conversations)
      if (!other.isCurrent && other.draft.isEmpty && !other.outbox.entries.length)
        this.#conversations.delete(other);
    this.shownAt = Date.now();
    setChildren(this.#content, conversation.messageList.element);
    this.#renderWelcome();
    this.showConnectionStatus(0);
    this.saveCurrentKey();
    this.composer.showHint();
    this.#focusComposer();
    try {
      await conversation.open();
    } catch (error) {
      if (conversation.isCurrent) this.handleLoadError(error);
    }
  }

  saveCurrentKey() {
    for (const storage of [sessionStore, localStore])
      storage.set(`${this.scope} current`, { id: this.conversation.key });
  }

  removeConversation(id) {
    const isOpen = this.conversation.id === id;
    // Loading a conversation is what finds its stored draft.
    const conversation = isOpen ? this.conversation : this.getConversation(id);
    conversation.discard();
    this.#conversations.delete(conversation);
    if (isOpen) this.showConversation(null);
  }

  // A 404 means that the conversation was deleted, or this visitor lost access to it.
  handleLoadError(error) {
    if (error.status !== 404) return this.#showErrorPanel(error);
    const text = this.#takeUnsentText();
    this.removeConversation(this.conversation.id);
    if (text) this.composer.restoreDraft({ text, uploads: [] });
  }

  // Discards the open conversation's draft and outbox, and returns their text.
  #takeUnsentText() {
    const { conversation } = this;
    if (!conversation) return "";
    const texts = [...conversation.outbox.entries, conversation.draft].map(({ text }) => text);
    conversation.discard();
    return texts.join("\n").trim();
  }

  sendMessage(text, uploads = []) {
    this.unlockSpeech();
    this.conversation.sendMessage(text, uploads);
    // The first message or recording may start a model's download.
    if (this.agent.status.length || uploads.length) this.#schedulePoll(true);
  }

  unlockSpeech() {
    if (this.speechEnabled) this.speech.unlock();
  }

  handleReplyEnd(text) {
    this.announce(text);
    if (this.agent.status.length) this.refresh();
  }

  // Screen readers get a reply once, when complete, instead of token by token.
  announce(text) {
    const line = this.#liveRegion.appendChild(h("p", {}, text));
    setTimeout(() => line.remove(), 5000);
  }

  showConnectionStatus(failureCount) {
    this.#connectionStatus.textContent = failureCount ? t("reconnecting") : "";
  }

  #focusComposer() {
    const shouldFocus = this.host.hasAttribute("page") || this.host.matches(":focus-within");
    if (shouldFocus && hasKeyboard()) this.composer.field.focus({ preventScroll: true });
  }

  #renderWelcome() {
    const sendStarter = (text) => {
      this.sendMessage(text);
      if (hasKeyboard()) this.composer.field.focus();
    };
    setChildren(
      this.conversation.messageList.welcome, ...renderWelcomePanel(this.agent.page, sendStarter),
    );
  }

  #showErrorPanel(error) {
    this.composer.recorder.stop("keep");
    if (!this.#drawer.element.hidden) this.#drawer.toggle(false);
    this.showConnectionStatus(0);
    this.element.classList.add("unready");
    setChildren(this.#content, renderErrorPanel(error, this, () => this.start()));
    this.#title.textContent ||= t("chat");
  }

  #setMuted(muted) {
    localStore.set("muted", (this.#muted = muted));
    if (muted) this.conversation.stopSpeech();
    this.unlockSpeech();
    this.#updateMuteButton();
  }

  #updateMuteButton() {
    setButtonIcon(
      this.#muteButton, this.#muted ? "muted" : "sound", t(this.#muted ? "unmute" : "mute"),
    );
  }

  #addListeners() {
    const { element, composer } = this;
    const addListener = (target, type, listener, capture) =>
      target.addEventListener(type, listener, { signal: this.#lifetime.signal, capture });
    addListener(document, "visibilitychange", () => this.syncVisibility());
    addListener(window, "online", () => this.#pollAgent());
    addListener(window, "focus", () => this.#pollAgent(true));
    addListener(window, "storage", () =>
      this.#conversations.forEach(({ draft }) => draft.dropIfSent()),
    );
    addListener(window, "beforeunload", (event) => {
      const entries = [...this.#conversations].flatMap(({ outbox }) => outbox.entries);
      const queued = entries.flatMap((entry) => entry.uploads);
      if (composer.recorder.active || queued.some((upload) => !upload.id)) event.preventDefault();
    });
    // Only one audio or video source plays at a time.
    addListener(
      element,
      "play",
      ({ target }) => {
        this.conversation.stopSpeech();
        for (const other of element.querySelectorAll("audio,video"))
          if (other !== target) other.pause();
      },
      true,
    );
    addListener(element, "keydown", (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      if (composer.recorder.active) composer.recorder.stop("discard");
      else if (!this.#drawer.element.hidden) this.#drawer.toggle(false);
      else this.host.onClose?.();
    });
    for (const type of ["dragover", "dragleave", "drop"]) {
      addListener(element, type, (event) => {
        if (!this.conversation || !event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        element.classList.toggle("dropping", type === "dragover" && composer.acceptsFiles);
        if (type === "drop") composer.addFiles(event.dataTransfer.files);
      });
    }
  }
}
