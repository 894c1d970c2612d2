// The selected conversation: its header, its pages of messages, and the search match.

import { h } from "../../page/static/dom.js";
import { requestApi } from "./api.js";
import {
  createButton, createErrorLine, createExportButtons, createHandler, restoreFocus,
} from "./components.js";
import { KeyedList } from "./keyed-list.js";
import { markFirstMatch } from "./matches.js";
import { buildMessageItems, getMessageKey } from "./transcript.js";

export class ConversationDetail {
  // Oldest first.
  #pages = [];
  #messages = new KeyedList(h("ol.transcript"));
  #title = h("h2", { dir: "auto" });
  #subtitle = h("small");
  #errorLine = createErrorLine();
  #earlierButton = createButton(
    "Show earlier messages",
    createHandler(this.#errorLine, async () => {
      await this.#loadEarlierPage();
      const { firstChild } = this.#messages.element;
      firstChild.tabIndex = -1;
      restoreFocus(firstChild);
    }),
  );

  constructor(id, onDelete) {
    this.path = `conversations/${encodeURIComponent(id)}`;
    const getExportPath = (format) => `${this.path}/export?format=${format}`;
    const header = h(
      "header",
      {},
      h("div", {}, this.#title, this.#subtitle),
      h(
        "div.actions",
        {},
        ...createExportButtons(this.#errorLine, "this conversation", getExportPath, id),
        createButton("Delete", () => onDelete(this.path), ".danger"),
      ),
    );
    this.elements = [header, this.#errorLine, this.#earlierButton, this.#messages.element];
  }

  // Loads the newest page, and earlier ones back to the message with the key `oldestKey`.
  async load(oldestKey) {
    const pages = [await requestApi("GET", this.path)];
    const hasOldest = () =>
      pages[0].messages.some((message) => getMessageKey(message) === oldestKey);
    while (oldestKey && pages[0].before && !hasOldest())
      pages.unshift(await requestApi("GET", `${this.path}?before=${pages[0].before}`));
    this.#pages = pages;
    this.#render();
  }

  // Adds new messages, and keeps the earlier pages that are shown.
  refresh() {
    const [oldestMessage] = this.#pages[0].messages;
    return this.load(oldestMessage && getMessageKey(oldestMessage));
  }

  scrollToMatch(messageKey, phrase) {
    const message = this.#messages.getElement(messageKey);
    const content = message?.querySelector(".words");
    (content && (markFirstMatch(content, phrase) ?? message))?.scrollIntoView({ block: "center" });
  }

  async #loadEarlierPage() {
    const pages = this.#pages;
    this.#pages = [await requestApi("GET", `${this.path}?before=${pages[0].before}`), ...pages];
    this.#render();
  }

  #render() {
    const { title, user_name: userName, source, variables } = this.#pages.at(-1);
    const assignments = Object.entries(variables).map(([name, value]) => `${name} = ${value}`);
    this.#title.textContent = title || "Untitled";
    this.#subtitle.textContent = [userName, source, ...assignments].join(" · ");
    this.#messages.update(this.#pages.flatMap(buildMessageItems));
    this.#earlierButton.hidden = !this.#pages[0].before;
  }
}
