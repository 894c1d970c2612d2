// One agent's views. They stay mounted across tab changes, with unsaved changes and the chat.

import { h } from "../../page/static/dom.js";
import { getAgentPath, requestApi } from "./api.js";
import { ConnectView } from "./connect.js";
import { ConversationsView } from "./conversations.js";
import { SettingsForm } from "./settings.js";

// The chat has a tab only where it does not fit beside the form.
export const TABS = {
  settings: "Settings",
  chat: "Chat",
  conversations: "Conversations",
  connect: "Connect",
};

export class Workspace {
  #tab;

  constructor(name, app) {
    this.form = new SettingsForm(name, app);
    this.conversations = new ConversationsView(name);
    this.connect = new ConnectView(name);
    const getToken = async () =>
      (await requestApi("POST", getAgentPath(name, "/chat-token"))).token;
    this.chat = h("vaiven-chat", { getToken });
    this.chat.setAttribute("agent", name);
    const caption = h("p", {}, h("b", {}, "Live chat"), "runs on the saved settings");
    const chatPane = h("section.trial", { "aria-label": "Live chat" }, caption, this.chat);
    this.editor = h("div.editor", {}, this.form.element, chatPane);
    const views = [this.editor, this.conversations.element, this.connect.element];
    this.element = h("div.workspace", {}, ...views);
  }

  update(overview, agent) {
    this.form.update(overview, agent);
    this.connect.update(overview, agent);
    this.chat.refresh();
  }

  // A null `tab` hides the workspace.
  show(tab, conversationId) {
    const tabChanged = tab !== this.#tab;
    this.element.hidden = !tab;
    this.element.dataset.tab = this.#tab = tab;
    this.chat.hidden = this.editor.hidden = tab !== "settings" && tab !== "chat";
    for (const name of ["conversations", "connect"]) {
      this[name].element.hidden = tab !== name;
      if (tab === name && tabChanged) this[name].open();
    }
    if (tab === "conversations") this.conversations.showConversation(conversationId, tabChanged);
  }
}
