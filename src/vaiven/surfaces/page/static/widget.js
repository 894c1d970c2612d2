// The entry point: <vaiven-chat> is the inline chat, and <vaiven-widget> adds a launcher button.

import baseSheet from "./base.css" with { type: "css" };
import chatSheet from "./chat.css" with { type: "css" };
import composerSheet from "./composer.css" with { type: "css" };
import messagesSheet from "./messages.css" with { type: "css" };
import widgetSheet from "./widget.css" with { type: "css" };
import { ApiClient } from "./api.js";
import { Chat } from "./chat.js";
import {
  createIconButton, h, sessionStore, setAccent, setButtonIcon, trackVisualViewport,
} from "./dom.js";
import { LANGUAGE, loadTranslations, t } from "./i18n.js";
import { hasStoredOutbox } from "./outbox.js";

const SCRIPT = document.currentScript;
// Derived from the script's URL, so that any origin and path prefix work.
const SERVER_URL = new URL(".", SCRIPT.src);
const CONFIG_ATTRIBUTES = ["agent", "token", "token-url"];

class BaseElement extends HTMLElement {
  static observedAttributes = [...CONFIG_ATTRIBUTES, "hidden"];

  constructor(...sheets) {
    super();
    this.attachShadow({ mode: "open" }).adoptedStyleSheets = [baseSheet, ...sheets];
  }

  get token() {
    return this.getAttribute("token");
  }

  set token(token) {
    if (token) this.setAttribute("token", token);
    else this.removeAttribute("token");
  }

  connectedCallback() {
    // A `token` property set before this script ran would shadow the accessor.
    if (Object.hasOwn(this, "token")) {
      const { token } = this;
      delete this.token;
      this.token = token;
    }
    this.lifetime = new AbortController();
    trackVisualViewport(this, this.lifetime.signal);
  }

  disconnectedCallback() {
    this.lifetime.abort();
  }
}

// The page's URL may have a token in its fragment, which is never sent to a server or logged.
function takeUrlToken() {
  const key = `${location.pathname} token`;
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return sessionStore.get(key);
  sessionStore.set(key, token);
  history.replaceState(null, "", location.pathname + location.search);
  return token;
}

// Resolves to null for a guest, who may get a 401, a null token or the site's sign-in page.
async function fetchToken(url) {
  const response = await fetch(url, { cache: "no-store" });
  const { status } = response;
  if (status >= 500 || status === 408 || status === 429) throw new Error(`HTTP ${status}`);
  const body = await response.text();
  try {
    return response.ok ? JSON.parse(body).token : null;
  } catch {
    return null;
  }
}

class ChatElement extends BaseElement {
  #chat;
  #restartPending = false;

  constructor() {
    super(chatSheet, messagesSheet, composerSheet);
  }

  connectedCallback() {
    super.connectedCallback();
    this.#restart();
    if (!this.hasAttribute("page")) return;
    document.documentElement.lang = LANGUAGE;
    addEventListener("hashchange", () => this.#restart(), { signal: this.lifetime.signal });
  }

  disconnectedCallback() {
    super.disconnectedCallback();
    this.#restart();
  }

  attributeChangedCallback(name, oldValue, newValue) {
    if (name === "hidden") this.#chat?.syncVisibility();
    else if (oldValue !== newValue) this.#restart();
  }

  // Reloads the agent's settings, and fetches the signed-in user's token again.
  async refresh() {
    await this.#chat?.refresh(true);
  }

  focus() {
    this.#chat?.focus();
  }

  // Deferred, so that attributes and properties that are set together start only one chat.
  async #restart(initialText) {
    if (this.#restartPending) return;
    this.#restartPending = true;
    await loadTranslations(SERVER_URL);
    this.#restartPending = false;
    this.#chat?.destroy();
    this.#chat = null;
    const [agent, attributeToken, tokenUrl] = CONFIG_ATTRIBUTES.map((name) =>
      this.getAttribute(name),
    );
    if (!this.isConnected || !agent) return this.shadowRoot.replaceChildren();
    const token = attributeToken ?? (this.hasAttribute("page") ? takeUrlToken() : null);
    const api = new ApiClient(
      SERVER_URL, agent, token, this.getToken ?? (tokenUrl && (() => fetchToken(tokenUrl))),
    );
    this.#chat = new Chat(this, api, (text) => this.#restart(text), initialText);
    this.shadowRoot.replaceChildren(this.#chat.element);
  }
}

class WidgetElement extends BaseElement {
  #chat = h("vaiven-chat", {
    hidden: true,
    role: "dialog",
    "aria-label": t("chat"),
    onClose: () => this.close(),
    onAccent: (accent) => setAccent(this.#frame, accent),
  });
  #launcher = createIconButton(
    "chat", t("openChat"), () => (this.#chat.hidden ? this.open() : this.close()), ".launcher",
  );
  #frame = h("div.frame", { lang: LANGUAGE, hidden: true, popover: "manual" }, this.#launcher);

  constructor() {
    super(widgetSheet);
    this.shadowRoot.append(this.#frame);
    // Typing in the chat must not trigger the host page's keyboard shortcuts.
    for (const type of ["keydown", "keyup", "keypress"]) {
      this.#frame.addEventListener(type, (event) => event.stopPropagation());
    }
  }

  get #openStateKey() {
    return `${SERVER_URL}${this.getAttribute("agent")} open`;
  }

  async connectedCallback() {
    super.connectedCallback();
    // In the top layer, a transform or a filter on the host page does not affect fixed positions.
    this.#frame.showPopover?.();
    const translationsLoaded = loadTranslations(SERVER_URL);
    const agent = encodeURIComponent(this.getAttribute("agent"));
    try {
      const url = new URL(`chat/${agent}/launcher`, SERVER_URL);
      const response = await fetch(url, { credentials: "omit", signal: AbortSignal.timeout(3000) });
      setAccent(this.#frame, (await response.json()).accent);
    } catch {
      // The chat displays the error when it is opened.
    }
    await translationsLoaded;
    this.#updateLauncher();
    this.#frame.hidden = false;
    // It stays open from page to page, except where it would cover the page.
    if (sessionStore.get(this.#openStateKey) && matchMedia("(width > 520px)").matches)
      this.#setOpen(true);
    // A closed tab left messages to send.
    else if (hasStoredOutbox(`${SERVER_URL}api/agents/${agent} `)) this.#attachChat();
  }

  attributeChangedCallback(name, _, newValue) {
    if (name === "hidden") this.#setOpen(false);
    else if (newValue === null) this.#chat.removeAttribute(name);
    else this.#chat.setAttribute(name, newValue);
  }

  async open() {
    this.#frame.hidden = false;
    this.#setOpen(true);
    // The chat element also awaits this before it starts.
    await loadTranslations(SERVER_URL);
    this.#updateLauncher();
    this.#chat.focus();
  }

  close() {
    this.#setOpen(false);
    this.#launcher.focus();
  }

  async refresh() {
    await this.#chat.refresh();
  }

  #attachChat() {
    this.#chat.getToken = this.getToken;
    if (!this.#chat.parentNode) this.#frame.prepend(this.#chat);
  }

  #setOpen(open) {
    this.#chat.hidden = !open;
    // Until it is first opened, the chat makes no visitor and no request.
    if (open) this.#attachChat();
    this.#updateLauncher();
    sessionStore.set(this.#openStateKey, open || null);
  }

  #updateLauncher() {
    const open = !this.#chat.hidden;
    setButtonIcon(this.#launcher, open ? "close" : "chat", t(open ? "closeChat" : "openChat"));
    this.#launcher.setAttribute("aria-expanded", open);
  }
}

if (!customElements.get("vaiven-chat")) {
  customElements.define("vaiven-chat", ChatElement);
  customElements.define("vaiven-widget", WidgetElement);
}

if (SCRIPT.dataset.agent) {
  const widget = h("vaiven-widget");
  for (const name of CONFIG_ATTRIBUTES) {
    const value = SCRIPT.getAttribute(`data-${name}`);
    if (value) widget.setAttribute(name, value);
  }
  const mountWidget = () => document.body.append(widget);
  if (document.body) mountWidget();
  else addEventListener("DOMContentLoaded", mountWidget);
}
