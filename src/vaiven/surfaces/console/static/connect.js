// The Connect tab: an agent's API keys, chat page URL and widget snippet.

import { h, setChildren } from "../../page/static/dom.js";
import { deleteResource, getAgentPath, requestApi } from "./api.js";
import {
  createBadge, createButton, createCard, createErrorLine, createField, createHandler,
  createRequestTracker, createSnippet, createWarning, renderTimestamp, showDialog,
} from "./components.js";

export class ConnectView {
  #integrations = h("div.stack");
  #newKeyPanel = h("div.fresh", { role: "status" });
  #keyList = h("ul.keys");
  #startRequest = createRequestTracker();
  #errorLine = createErrorLine();
  #keyNameInput = h("input", {
    type: "text",
    maxLength: 100,
    placeholder: "Who or what uses it",
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing || event.repeat) return;
      event.preventDefault();
      this.#createKeyButton.click();
    },
  });
  #createKeyButton = createButton(
    "Create a key", createHandler(this.#errorLine, () => this.#createKey()), ".primary",
  );
  element = h(
    "div.connect.stack",
    {},
    createCard(
      "API keys",
      "A key reaches all of this agent's conversations. Keep it on your server.",
      h(
        "div.body",
        {},
        // First, so that a new key does not move another button under the pointer.
        h("div.new-key", {}, createField("Key name", this.#keyNameInput), this.#createKeyButton),
        this.#errorLine,
        this.#newKeyPanel,
        this.#keyList,
      ),
    ),
    this.#integrations,
  );

  constructor(name) {
    this.name = name;
  }

  update({ base_url: baseUrl, public: isPublic }, { values }) {
    const { name } = this;
    const pageUrl = `${baseUrl}/chat/${name}`;
    const caveats = [
      !isPublic && "Only this machine is served. Set server.public_url in the settings file.",
      !values["access.anonymous"] &&
        "Anonymous visitors are off, so each person needs a token from your site.",
    ];
    const origins = values["access.origins"];
    const script = `<script src="${baseUrl}/widget.js" data-agent="${name}" async></script>`;
    const message = { model: name, messages: [{ role: "user", content: "Hello" }] };
    const curl = [
      `curl ${baseUrl}/v1/chat/completions`,
      '-H "Authorization: Bearer $KEY"',
      `--json '${JSON.stringify(message)}'`,
    ];
    const createBody = (...children) => h("div.body", {}, ...children);
    setChildren(
      this.#integrations,
      createCard(
        "Chat page",
        "A page of its own, to link to.",
        createBody(
          h("a", { href: pageUrl, target: "_blank" }, pageUrl),
          ...caveats.map((text) => text && createWarning(text)),
        ),
      ),
      createCard(
        "Widget",
        "Paste this into your site, before `</body>`.",
        createBody(
          createSnippet("the embed snippet", script),
          origins.length
            ? h("p.help", {}, `It works on ${origins.join(", ")}.`)
            : createWarning("No site may embed it yet. Add yours to Allowed sites, in Settings."),
        ),
      ),
      createCard(
        "API",
        "Any OpenAI client works. The native API is described at `/openapi.json`.",
        createBody(createSnippet("the example call", curl.join(" \\\n  "))),
      ),
    );
  }

  open() {
    setChildren(this.#newKeyPanel);
    setChildren(this.#errorLine);
    this.#loadKeys().catch((error) => (this.#errorLine.textContent = error.message));
  }

  async #loadKeys() {
    const isNewest = this.#startRequest();
    const { keys } = await requestApi("GET", getAgentPath(this.name, "/keys"));
    if (isNewest())
      setChildren(this.#keyList, ...keys.reverse().map((key) => this.#renderKey(key)));
  }

  #renderKey({ id, name, created_at: createdAt, revoked_at: revokedAt }) {
    const revokeButton = createButton("Revoke", () => this.#confirmRevoke(id, name), ".danger");
    revokeButton.setAttribute("aria-label", `Revoke ${id}`);
    return h(
      "li",
      {},
      h(
        "div",
        {},
        name && h("b", { dir: "auto" }, name),
        h("code", {}, `vv_${id}_…`),
        h("small", {}, "Created ", renderTimestamp(createdAt)),
      ),
      revokedAt === null ? revokeButton : createBadge("Revoked"),
    );
  }

  async #createKey() {
    const name = this.#keyNameInput.value;
    const { key } = await requestApi("POST", getAgentPath(this.name, "/keys"), { name });
    this.#keyNameInput.value = "";
    const advice = h("p", {}, h("b", {}, "Copy this key now."), " It is not shown again.");
    setChildren(this.#newKeyPanel, advice, createSnippet("the key", key));
    this.#newKeyPanel.querySelector("button").focus(); // A repeated Enter now copies the key.
    await this.#loadKeys();
  }

  #confirmRevoke(id, name) {
    const label = name ? `${name} (vv_${id}_…)` : `vv_${id}_…`;
    showDialog({
      title: "Revoke this key?",
      content: [h("p", {}, `${label} stops working at once, with the visitor tokens it issued.`)],
      action: "Revoke",
      danger: true,
      confirm: async () => {
        await deleteResource(getAgentPath(this.name, `/keys/${id}`));
        if (this.#newKeyPanel.textContent.includes(`vv_${id}_`)) setChildren(this.#newKeyPanel);
        await this.#loadKeys();
      },
    });
  }
}
