// The entry point: sign-in, the header, and routing by the URL's fragment.

import { createIcon, h, setChildren } from "../../page/static/dom.js";
import { hasToken, persistToken, requestApi, setToken, watchToken } from "./api.js";
import {
  createButton, createErrorLine, createField, createHandler, createOption, createWarning,
  renderInlineCode, showDialog,
} from "./components.js";
import { TABS, Workspace } from "./workspace.js";

const POLL_INTERVAL_MS = 3000;

const renderBrand = () =>
  h("h1.brand", {}, h("img", { src: "icon.svg", alt: "" }), h("span", {}, "Vaivén"));

// Reads a token from the URL's fragment, and removes it from the address bar and the history.
function takeUrlToken(cleanUrl) {
  const urlToken = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!urlToken) return false;
  setToken(urlToken);
  history.replaceState(null, "", cleanUrl);
  return true;
}

class ConsoleApp {
  #overview;
  #overviewVersion = 0;
  #currentAgentName;
  #signInForm;
  #signInError = createErrorLine();
  #workspaces = new Map();
  #agentSelect = h("select", {
    "aria-label": "Agent",
    onchange: () => (location.hash = `#/${this.#agentSelect.value}/${this.#currentRoute.tab}`),
  });
  #newAgentButton = createButton("", () => this.#createAgent());
  #tabs = Object.entries(TABS).map(([tab, label]) => h("a", { "data-tab": tab }, label));
  #banners = h("div.banners", { role: "status" });
  #offlineBanner = createWarning("The server cannot be reached. Trying again.", ".grave");
  #main = h("main", {}, this.#banners);
  #header = h(
    "header.top",
    {},
    renderBrand(),
    this.#agentSelect,
    this.#newAgentButton,
    h("nav", { "aria-label": "Views" }, ...this.#tabs),
    createButton("Sign out", () => this.#confirmSignOut(), ".quiet"),
  );

  constructor() {
    setChildren(this.#newAgentButton, createIcon("plus"), h("span", {}, "New agent"));
    this.#newAgentButton.setAttribute("aria-label", "New agent");
    addEventListener("hashchange", ({ oldURL }) =>
      takeUrlToken(oldURL) ? this.#start() : this.#applyRoute(),
    );
    watchToken(() => this.#start());
    addEventListener("refused", ({ detail }) => this.#showSignIn(detail?.message));
    addEventListener("beforeunload", (event) => {
      if (this.#unsavedAgentNames.length) event.preventDefault();
    });
    setInterval(
      () => this.#header.isConnected && !document.hidden && this.#pollOverview(), POLL_INTERVAL_MS,
    );
    takeUrlToken(location.pathname);
    this.#start();
  }

  get #unsavedAgentNames() {
    return [...this.#workspaces].filter(([, { form }]) => form.unsavedCount).map(([name]) => name);
  }

  async refresh() {
    const version = this.#overviewVersion;
    const overview = await requestApi("GET", "settings");
    // A save that finished during the request returned a newer overview.
    if (version === this.#overviewVersion) this.applyOverview(overview);
  }

  applyOverview(overview, force) {
    this.#offlineBanner.remove();
    if (!force && JSON.stringify(overview) === JSON.stringify(this.#overview)) return;
    this.#overviewVersion++;
    this.#overview = overview;
    const { agents, problem, read_only: readOnly, file, clustered } = overview;
    setChildren(this.#agentSelect, ...agents.map(({ name }) => createOption(name)));
    this.#newAgentButton.hidden = Boolean(readOnly) || !overview.names.model.length;
    const errorText = `${file} has a mistake, so the last good settings keep running.\n${problem}`;
    const clusterText = `Saving reaches only the servers that share this one's ${file}.`;
    const removedNames = [];
    for (const [name, workspace] of this.#workspaces) {
      const agent = agents.find((candidate) => candidate.name === name);
      if (agent) workspace.update(overview, agent);
      else if (workspace.form.unsavedCount) removedNames.push(name);
      else this.#workspaces.delete(name) && workspace.element.remove();
    }
    const retentionText = "Its unsaved changes wait in this tab, should it come back.";
    setChildren(
      this.#banners,
      problem && createWarning(errorText, ".grave"),
      readOnly ? createWarning(readOnly) : clustered && createWarning(clusterText),
      ...removedNames.map((name) =>
        createWarning(`${name} is no longer in ${file}. ${retentionText}`),
      ),
    );
    if (this.#currentRoute.agent.name === this.#currentAgentName)
      this.#agentSelect.value = this.#currentAgentName;
    else this.#applyRoute();
  }

  #pollOverview() {
    this.refresh().catch(
      () => this.#offlineBanner.isConnected || this.#banners.append(this.#offlineBanner),
    );
  }

  get #currentRoute() {
    const [, name, tab, conversation] = location.hash.split("/");
    const { agents } = this.#overview;
    const agent = agents.find((candidate) => candidate.name === name) ?? agents[0];
    const isNamed = agent.name === name;
    return { agent, isNamed, tab: Object.hasOwn(TABS, tab) ? tab : "settings", conversation };
  }

  #applyRoute() {
    if (!this.#overview) return;
    const { agent, isNamed, tab } = this.#currentRoute;
    const name = (this.#currentAgentName = agent.name);
    // With its name in the URL, the agent stays selected when the file's order changes.
    if (!isNamed) history.replaceState(null, "", `#/${name}/${tab}`);
    const { conversation } = this.#currentRoute;
    if (!this.#workspaces.has(name)) {
      const workspace = new Workspace(name, this);
      this.#workspaces.set(name, workspace);
      this.#main.append(workspace.element);
      workspace.update(this.#overview, agent);
    }
    for (const [workspaceName, workspace] of this.#workspaces)
      workspace.show(workspaceName === name ? tab : null, conversation);
    this.#agentSelect.value = name;
    for (const link of this.#tabs) {
      link.href = `#/${name}/${link.dataset.tab}`;
      link.ariaCurrent = link.dataset.tab === tab ? "page" : null;
    }
    document.title = `${name} · ${TABS[tab]} · Vaivén`;
  }

  async #start() {
    if (!hasToken()) return this.#showSignIn();
    try {
      await this.refresh();
      persistToken();
      if (!this.#header.isConnected) setChildren(document.body, this.#header, this.#main);
    } catch (error) {
      this.#showSignIn(error.message);
    }
  }

  #showSignIn(cause = "") {
    this.#signInError.textContent = cause.replace(/ `vaiven.*/, "");
    if (this.#signInForm?.isConnected) return;
    const tokenInput = h("input", { type: "password", required: true, autocomplete: "off" });
    const onsubmit = createHandler(this.#signInError, () => {
      setToken(tokenInput.value.trim().split("token=").at(-1));
      return this.#start();
    });
    const instructions =
      "Open the link that `vaiven serve` first printed in a terminal, or paste it here. " +
      "`vaiven console` prints a new one.";
    this.#signInForm = h(
      "form.card",
      { onsubmit },
      renderBrand(),
      h("p", {}, ...renderInlineCode(instructions)),
      createField("Link or token", tokenInput),
      this.#signInError,
      h("button.button.primary", {}, "Sign in"),
    );
    setChildren(document.body, h("main.door", {}, this.#signInForm));
  }

  #confirmSignOut() {
    const unsavedNames = this.#unsavedAgentNames.join(", ");
    showDialog({
      title: "Sign out?",
      content: [
        h("p", {}, ...renderInlineCode("To come back you need the link, or `vaiven console`.")),
        unsavedNames && createWarning(`Your unsaved changes to ${unsavedNames} will be lost.`),
      ],
      action: "Sign out",
      confirm: () => {
        setToken(null);
        persistToken();
        this.#workspaces.clear();
        location.reload();
      },
    });
  }

  #createAgent() {
    const nameInput = h("input", {
      type: "text",
      required: true,
      spellcheck: false,
      maxLength: 64,
    });
    const modelSelect = h(
      "select", {}, ...this.#overview.names.model.map((modelName) => createOption(modelName)),
    );
    const nameHelp = "Letters, digits, _ and -. The name becomes part of the agent's address.";
    showDialog({
      title: "New agent",
      content: [
        createField("Name", nameInput),
        h("p.help", {}, nameHelp),
        createField("Model", modelSelect),
      ],
      action: "Create",
      confirm: async () => {
        const body = { name: nameInput.value.trim(), model: modelSelect.value };
        this.applyOverview(await requestApi("POST", "agents", body));
        location.hash = `#/${body.name}/settings`;
      },
    });
  }
}

new ConsoleApp();
