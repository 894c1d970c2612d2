// The conversation list, with buttons to open, create and delete a conversation.

import { createIcon, createIconButton, createTextButton, h, setChildren } from "./dom.js";
import { formatTimestamp, t } from "./i18n.js";
import { localizeNotice } from "./notices.js";

export class Drawer {
  #list = h("ul");
  #footer = h("div.foot", { role: "status" });
  #closeButton = createIconButton("close", t("close"), () => this.toggle(false));
  element = h(
    "div.drawer",
    { hidden: true, onclick: ({ target }) => target === this.element && this.toggle(false) },
    h(
      "div.sheet",
      { role: "dialog", "aria-label": t("conversations") },
      h("div.bar", {}, h("h2", {}, t("conversations")), this.#closeButton),
      h(
        "button.entry.new",
        { onclick: () => this.#selectConversation(null) },
        createIcon("plus"),
        t("new"),
      ),
      h("div.entries", {}, this.#list, this.#footer),
    ),
  );
  #loadCount = 0;

  constructor(chat, onToggle) {
    Object.assign(this, { chat, onToggle });
  }

  toggle(open) {
    this.element.hidden = !open;
    this.onToggle(open);
    if (!open) return;
    setChildren(this.#list);
    this.#closeButton.focus();
    this.#loadPage();
  }

  async #loadPage(before) {
    const [{ api }, loadId] = [this.chat, ++this.#loadCount];
    setChildren(this.#footer);
    try {
      const page = await api.request(
        "GET", `${api.agentPath}/conversations${before ? `?before=${before}` : ""}`,
      );
      if (loadId !== this.#loadCount) return;
      // A file that was attached and never sent leaves an empty conversation.
      const nonEmpty = page.conversations
        .map((summary) => ({ ...summary, title: summary.title || this.#getUnsentTitle(summary) }))
        .filter((summary) => summary.title || summary.updated_at > summary.created_at);
      this.#list.append(...nonEmpty.map((summary) => this.#renderEntry(summary)));
      if (page.before)
        setChildren(this.#footer, createTextButton(t("more"), () => this.#loadPage(page.before)));
      else if (!this.#list.firstChild) setChildren(this.#footer, t("none"));
    } catch (error) {
      setChildren(this.#footer, localizeNotice(error));
    }
  }

  // A conversation has no title until its first message has reached the server.
  #getUnsentTitle({ id }) {
    const entry = this.chat.findConversation(id)?.outbox.entries[0];
    return entry && (entry.text || entry.uploads[0].name);
  }

  #renderEntry({ id, title, updated_at }) {
    const name = title || t("voice");
    const properties = {
      "aria-current": id === this.chat.conversation.id,
      onclick: () => this.#selectConversation(id),
    };
    const openButton = h(
      "button.entry",
      properties,
      h("b", { dir: "auto" }, name),
      h("small", {}, formatTimestamp(updated_at)),
    );
    const deleteButton = createIconButton("trash", t("deleteNamed", name), () => {
      const cancelButton = createTextButton(t("cancel"), () => {
        setChildren(row, openButton, deleteButton);
        deleteButton.focus();
      });
      const confirmButton = h(
        "button.text.danger", { onclick: () => this.#deleteConversation(id, row) }, t("delete"),
      );
      setChildren(row, h("span", {}, t("deleteSure")), confirmButton, cancelButton);
      cancelButton.focus();
    });
    const row = h("li", {}, openButton, deleteButton);
    return row;
  }

  #selectConversation(id) {
    this.toggle(false);
    this.chat.showConversation(id);
  }

  async #deleteConversation(id, row) {
    try {
      await this.chat.api.request("DELETE", `conversations/${id}`);
    } catch (error) {
      if (error.status !== 404) return setChildren(this.#footer, localizeNotice(error));
    }
    this.chat.removeConversation(id);
    row.remove();
    if (!this.#list.firstChild) this.#loadPage();
    this.#closeButton.focus();
  }
}
