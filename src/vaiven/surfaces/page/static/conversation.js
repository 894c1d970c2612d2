// One conversation: its history, its events, and this tab's unsent messages.

import { Draft } from "./draft.js";
import { EventStream } from "./event-stream.js";
import { t } from "./i18n.js";
import { MessageList } from "./message-list.js";
import { ReplyView, UserMessageView } from "./messages.js";
import { localizeNotice } from "./notices.js";
import { Outbox } from "./outbox.js";
import { getStepLabel } from "./steps.js";

const PAGE_SIZE = 60;

export class Conversation {
  messageList = new MessageList();
  eventStream = new EventStream(this, (event) => this.#handleEvent(event));
  #userMessages = new Map();
  #replies = new Map();
  // By file id, the latest message that carries each recording.
  #recordings = new Map();
  // Messages sent from this tab, and their turns: only those replies are spoken.
  #ownMessages = new Set();
  #ownTurns = new Set();
  #mutedReplyId;
  #speakingReplyId;
  #olderCursor;
  #createRequest;
  #opened;
  #started;

  // With a null `key`, it is created on the server for the first message or file.
  constructor(chat, key) {
    Object.assign(this, { chat, id: key, api: chat.api, scope: chat.scope });
    this.#started = Boolean(key);
    this.outbox = new Outbox(this);
    this.draft = new Draft(this);
    this.id ??= this.draft.conversationId;
    this.messageList.onLoadOlder = () => this.#loadOlder();
    this.messageList.clear(Boolean(this.id));
    this.draft.load();
  }

  // Null until the first message, so that "New conversation" returns to its draft.
  get key() {
    return this.#started ? this.id : null;
  }

  get uploads() {
    return [this.draft, ...this.outbox.entries].flatMap(({ uploads }) => uploads);
  }

  get isCurrent() {
    return this.chat.conversation === this && !this.discarded;
  }

  get #openTurns() {
    return [...this.#replies.values()].filter((reply) => !reply.status).map(({ turn }) => turn);
  }

  get isReplying() {
    return this.#openTurns.length > 0;
  }

  get busy() {
    return this.isReplying || Boolean(this.outbox.nextEntry);
  }

  async open() {
    const mustLoad = this.id && !this.#opened;
    this.#opened = true;
    this.notifyChange();
    if (mustLoad) await this.#loadHistory();
    this.notifyChange();
  }

  restoreUploads(files) {
    return files.map((file) => this.chat.composer.createUpload(this, file, file.voice).start());
  }

  markStarted() {
    if (this.#started) return;
    this.#started = true;
    this.#saveKey();
  }

  save() {
    this.draft.save();
    this.outbox.save();
  }

  // Stops all work. Unsent messages stay in storage, for the next chat to adopt.
  close() {
    this.discarded = true;
    this.outbox.save();
  }

  // Closes the conversation, and deletes its draft and outbox.
  discard() {
    for (const upload of this.uploads) upload.cancel();
    this.outbox.entries = [];
    this.outbox.save();
    this.draft.clear();
    this.close();
  }

  notifyChange() {
    if (this.isCurrent) this.chat.composer.update();
    this.eventStream.update();
  }

  async request(method, path, body) {
    return this.api.request(method, (await this.#ensurePath()) + path, body);
  }

  async uploadFile(...args) {
    return this.api.uploadFile(`${await this.#ensurePath()}/files`, ...args);
  }

  sendMessage(text, uploads) {
    this.stopSpeech();
    this.#ownMessages.add(this.outbox.add(text, uploads));
    this.messageList.scrollToEnd();
  }

  stopReply() {
    this.stopSpeech();
    // A repeated or delayed request must not stop the next turn.
    if (this.isReplying) this.#postAction("/stop", { turn: Math.min(...this.#openTurns) });
  }

  retryReply(reply) {
    this.chat.unlockSpeech();
    this.chat.composer.field.focus();
    this.#ownTurns.add(reply.turn);
    return this.#postAction("/retry");
  }

  resendRecording({ id, name, size, media_type }) {
    this.#recordings.get(id).markResent();
    this.chat.sendMessage(
      "", this.restoreUploads([{ id, name, size, type: media_type, voice: true }]),
    );
  }

  trackRecording(id, view) {
    const existing = this.#recordings.get(id) ?? view;
    const [earlier, latest] = existing.order > view.order ? [view, existing] : [existing, view];
    if (earlier !== latest) earlier.markResent();
    this.#recordings.set(id, latest);
  }

  sendFeedback(replyId, feedback) {
    return this.#postAction(`/messages/${replyId}/feedback`, { feedback });
  }

  toggleSpeech(reply) {
    const shouldPlay = this.chat.speech.currentReply !== reply;
    this.stopSpeech();
    if (!shouldPlay || !reply.speech) return;
    const { composer, speech } = this.chat;
    composer.clearError();
    const showError = () => composer.showError({ message: t("listenFailed"), retryable: true });
    speech.replay(reply, reply.speech, showError);
  }

  // Stops playback, and mutes the remaining clips of the same reply.
  stopSpeech() {
    this.#mutedReplyId = this.#speakingReplyId ?? this.#mutedReplyId;
    this.chat.speech.stop();
  }

  getUserMessage(id) {
    if (!this.#userMessages.has(id)) this.#userMessages.set(id, new UserMessageView(this));
    return this.#userMessages.get(id);
  }

  addToTurn(view, turn) {
    this.markStarted();
    view.setTurn(turn);
    this.messageList.insertView(view);
    this.#getReply(turn);
  }

  // Creates the view if absent: every turn gets a reply, so its first message adds a placeholder.
  #getReply(turn) {
    if (!this.#replies.has(turn)) {
      this.#replies.set(turn, new ReplyView(this, turn));
      this.messageList.insertView(this.#replies.get(turn));
    }
    return this.#replies.get(turn);
  }

  // A browser allows six connections per server, so an inactive chat holds none.
  get needsEvents() {
    return (
      this.isCurrent && this.chat.active && (!document.hidden || this.busy || this.#speakingReplyId)
    );
  }

  #handleEvent(event) {
    const { type, turn } = event;
    if (type === "html.delta") return this.#getReply(turn).applyPatch(event);
    if (type === "message.accepted") this.#handleAccepted(event.message);
    else if (type === "transcript")
      this.#userMessages.get(event.message_id)?.showTranscript(event.text);
    else if (type === "notice") {
      (this.#userMessages.get(event.message_id) ?? this.#getReply(turn)).addNotice(event);
      this.chat.announce(localizeNotice(event));
    } else this.#handleReplyEvent(this.#getReply(turn), event);
    this.notifyChange();
  }

  #handleAccepted(message) {
    const view = this.getUserMessage(message.id);
    // The history and the stream overlap, and the history may already have the transcript.
    if (!view.stored) view.render(message);
    this.addToTurn(view, message.turn);
    if (this.#ownMessages.has(message.id)) this.#ownTurns.add(message.turn);
    this.outbox.removeEntry(message.id);
  }

  #handleReplyEvent(reply, event) {
    const { chat } = this;
    switch (event.type) {
      case "reply.started":
        if (this.isCurrent) chat.composer.clearError();
        return reply.startAttempt(event.reply);
      case "part":
        return reply.addPart(event.part);
      case "tool.status":
      case "workflow.status":
        chat.announce(`${getStepLabel(event)}: ${t(event.state)}`);
        return reply.steps.update(event);
      case "audio.delta":
        if (!this.#ownTurns.has(event.turn) || this.#mutedReplyId === event.reply) return;
        this.#speakingReplyId = event.reply;
        if (chat.speechEnabled) chat.speech.enqueueClip(reply, event.audio);
        else this.#mutedReplyId = event.reply;
        return;
      case "audio.ended":
        if (this.#speakingReplyId === event.reply) this.#speakingReplyId = null;
        return;
      case "message.posted":
        reply.id = event.message.id;
        event.message.parts.forEach((part) => reply.addPart(part));
        reply.finish("completed", event.message.parts);
        return chat.handleReplyEnd(reply.markup.element.innerText);
      case "reply.completed":
        if (event.speaking && this.#ownTurns.has(event.turn)) this.#speakingReplyId = event.reply;
        reply.finish("completed", [event, ...(event.parts ?? [])]);
        return chat.handleReplyEnd(reply.markup.element.innerText);
      case "reply.stopped":
        reply.finish("stopped", [event, ...(event.parts ?? [])]);
        chat.announce(t("stopped"));
        break;
      case "reply.failed":
        reply.showFailure(event);
        chat.handleReplyEnd(localizeNotice(event));
        break;
      case "reply.superseded":
        reply.startAttempt();
        break;
      default:
        return;
    }
    // A stopped, failed or superseded reply's speech stops too.
    if (this.#speakingReplyId !== event.reply) return;
    this.stopSpeech();
    this.#speakingReplyId = null;
  }

  async #ensurePath() {
    if (!this.id) {
      this.#createRequest ??= this.#createOnServer().finally(() => (this.#createRequest = null));
      await this.#createRequest;
    }
    return `conversations/${this.id}`;
  }

  async #createOnServer() {
    const { id } = await this.api.request("POST", `${this.api.agentPath}/conversations`);
    this.id = id;
    this.#opened = true;
    this.eventStream.lastEventId = "0";
    this.#saveKey();
  }

  #saveKey() {
    this.save();
    if (this.isCurrent) this.chat.saveCurrentKey();
  }

  async #postAction(path, body) {
    try {
      await this.request("POST", path, body);
      this.chat.composer.clearError();
      return true;
    } catch (error) {
      if (this.isCurrent) this.chat.composer.showError(error);
    }
  }

  async #loadHistory(before) {
    const query = `html=true&limit=${PAGE_SIZE}${before ? `&before=${before}` : ""}`;
    const page = await this.request("GET", `/messages?${query}`);
    const views = page.messages.map((message) => {
      const isUser = message.role === "user";
      // A message sent while the history was loading is already in the list.
      const existing = isUser
        ? this.#userMessages.get(message.id)
        : this.#replies.get(message.turn);
      if (existing) this.messageList.remove(existing);
      if (existing && isUser) this.outbox.removeEntry(message.id);
      const view =
        existing ?? (isUser ? this.getUserMessage(message.id) : new ReplyView(this, message.turn));
      if (!isUser) this.#replies.set(message.turn, view);
      view.render(message, page.html[message.id]);
      return view;
    });
    this.messageList.prepend(views, Boolean(page.before));
    for (const { turn } of page.messages) this.#getReply(turn);
    for (const status of page.statuses ?? []) this.#replies.get(status.turn)?.restoreStep(status);
    if (views.length) this.markStarted();
    this.#olderCursor = page.before;
    this.eventStream.lastEventId ??= page.last_event_id;
  }

  async #loadOlder() {
    const before = this.#olderCursor;
    if (!before) return;
    this.#olderCursor = null;
    await this.#loadHistory(before).catch((error) => {
      this.#olderCursor = before;
      if (this.isCurrent) this.chat.composer.showError(error);
    });
  }
}
