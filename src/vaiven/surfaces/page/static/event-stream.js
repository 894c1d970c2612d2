// Keeps a conversation's event stream open while `needsEvents`, and resumes it after a disconnect.

import { sleepWithBackoff } from "./dom.js";

export class EventStream {
  // The stream does not connect until this is set.
  lastEventId;
  #controller;
  #running = false;

  constructor(conversation, onEvent) {
    Object.assign(this, { conversation, onEvent });
  }

  get #shouldConnect() {
    return this.lastEventId && this.conversation.needsEvents;
  }

  // Call whenever `needsEvents` may have changed.
  async update() {
    if (!this.#shouldConnect) return this.#controller?.abort();
    if (this.#running) return;
    this.#running = true;
    try {
      await this.#runConnectLoop();
    } catch (error) {
      if (this.conversation.isCurrent) this.conversation.chat.handleLoadError(error);
    }
    this.#running = false;
  }

  async #runConnectLoop() {
    const { api, chat, id } = this.conversation;
    const handleEvent = (event, eventId) => {
      this.onEvent(event);
      this.lastEventId = eventId;
    };
    for (let failureCount = 0; this.#shouldConnect;) {
      const controller = (this.#controller = new AbortController());
      const handleOpen = () => chat.showConnectionStatus((failureCount = 0));
      try {
        await api.streamEvents(
          `conversations/${id}/events?html=true`,
          this.lastEventId,
          controller,
          handleOpen,
          handleEvent,
        );
      } catch (error) {
        if (!error.retryable) throw error;
      }
      if (controller.signal.aborted) continue;
      if (this.conversation.isCurrent) chat.showConnectionStatus(failureCount);
      await sleepWithBackoff(failureCount++);
    }
  }
}
