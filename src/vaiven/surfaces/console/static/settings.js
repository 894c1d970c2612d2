// An agent's settings form, generated from the server's field descriptions.

import { createIcon, h, setChildren } from "../../page/static/dom.js";
import { getAgentPath, requestApi } from "./api.js";
import {
  createBadge, createButton, createCard, createErrorLine, createHandler, createRequestTracker,
  formatCount,
} from "./components.js";
import { createControl } from "./controls.js";
import { SECTIONS, getParentKey, isApplicable } from "./labels.js";
import { SettingRow } from "./row.js";
import { VoicePreview } from "./voices.js";

const VALIDATE_DEBOUNCE_MS = 200;
const RETRY_AFTER_MS = 2000;
const getSectionName = (key) => (key.includes(".") ? key.split(".")[0] : "");
const isEqual = (left, right) => JSON.stringify(left) === JSON.stringify(right);

export class SettingsForm {
  // By key: the edited value, and the value before the edit.
  #changes = {};
  #baseValues = {};
  // The changes in the save request that is in flight.
  #savingChanges = {};
  #rows = new Map();
  #schema;
  #timer;
  #startValidation = createRequestTracker();
  #voicePreview = new VoicePreview(() => this.#values["output.tts.service"]);
  #summary = h("ul.facts");
  #sectionNav = h("nav.jumps", { "aria-label": "Sections" });
  #cards = h("fieldset", { onscroll: () => this.#markSection() });
  #status = h("p", { role: "status" });
  #errorLine = createErrorLine();
  #discardButton = createButton("Discard", () => this.#discardChanges());
  #saveBar = h(
    "div.savebar",
    {},
    h("div", {}, this.#status, this.#errorLine),
    this.#discardButton,
    h("button.button.primary", {}, "Save"),
  );
  element = h(
    "form.settings",
    { noValidate: true, onsubmit: createHandler(this.#errorLine, () => this.#save()) },
    this.#sectionNav,
    this.#cards,
    this.#saveBar,
  );

  constructor(name, app) {
    Object.assign(this, { name, app });
    // A long message scrolls, so the keyboard must reach it.
    const updateTabIndex = ([{ target }]) =>
      (target.tabIndex = target.scrollHeight > target.clientHeight ? 0 : -1);
    new ResizeObserver(updateTabIndex).observe(this.#errorLine);
  }

  get unsavedCount() {
    return Object.keys(this.#changes).filter((key) => this.#isModified(key)).length;
  }

  #isModified(key) {
    return key in this.#changes && !isEqual(this.#changes[key], this.agent.values[key]);
  }

  get #values() {
    return { ...this.agent.values, ...this.#changes };
  }

  // Applies new server settings to every field that the operator has not edited.
  update(overview, agent) {
    this.agent = agent;
    const schema = [overview.fields, overview.names];
    if (!isEqual(schema, this.#schema)) this.#buildForm(...(this.#schema = schema));
    this.#cards.disabled = this.#saveBar.hidden = Boolean(overview.read_only);
    this.file = overview.file;
    this.#showValues();
  }

  #buildForm(fields, names) {
    const attachPreview = (input, getLanguage) =>
      this.#voicePreview.attachPreview(input, getLanguage);
    this.#rows.clear();
    const sections = new Map();
    for (const field of fields) {
      const { key } = field;
      const control = createControl(field, names[key], attachPreview);
      const getLanguage = () => this.#values["output.language"];
      const row = new SettingRow(
        field,
        control,
        key.endsWith(".voice") &&
          field.kind === "text" &&
          attachPreview(control.element, getLanguage),
      );
      if (key === "output.tts.voice") row.element.append(this.#voicePreview.element);
      row.element.oninput = () => this.#handleEdit(key, control.getValue());
      this.#rows.set(key, row);
      sections.set(getSectionName(key), [
        ...(sections.get(getSectionName(key)) ?? []), row.element,
      ]);
    }
    sections.get("").unshift(this.#summary);
    const cards = [...sections].map(([name, rows]) => createCard(...SECTIONS[name], ...rows));
    const createNavButton = (name, index) =>
      createButton(SECTIONS[name][0], () => cards[index].scrollIntoView(), ".quiet");
    setChildren(this.#cards, ...cards);
    setChildren(this.#sectionNav, ...[...sections.keys()].map(createNavButton));
    this.#sectionNav.firstChild.ariaCurrent = "true";
  }

  #markSection() {
    const { children, scrollTop, clientHeight } = this.#cards;
    const currentIndex = [...children].findLastIndex(
      (card) => card.offsetTop < scrollTop + clientHeight / 3,
    );
    [...this.#sectionNav.children].forEach((navButton, index) => {
      navButton.ariaCurrent = index === currentIndex ? "true" : null;
    });
  }

  #showValues() {
    const values = this.#values;
    for (const [key, row] of this.#rows) row.setValue(values[key]);
    this.#handleChange(0);
  }

  #handleEdit(key, value) {
    // A key needs its table, so the draft keeps it enabled even if a concurrent edit disables it.
    const table = getParentKey(key);
    const edits = { ...(this.#rows.has(table) && { [table]: this.#values[table] }), [key]: value };
    for (const otherKey in edits)
      if (!(otherKey in this.#changes)) this.#baseValues[otherKey] = this.agent.values[otherKey];
    Object.assign(this.#changes, edits);
    this.#errorLine.textContent = "";
    this.#handleChange(VALIDATE_DEBOUNCE_MS);
  }

  #discardChanges() {
    this.#changes = {};
    this.#errorLine.textContent = "";
    this.#showValues();
  }

  #handleChange(delayMs) {
    const keys = Object.keys(this.#changes);
    const activeKeys = keys.filter((key) => key in this.#savingChanges || this.#isModified(key));
    for (const key of keys)
      if (!activeKeys.some((otherKey) => otherKey === key || getParentKey(otherKey) === key))
        delete this.#changes[key];
    const values = this.#values;
    for (const [key, { element }] of this.#rows) {
      element.hidden = !isApplicable(key, values, this.agent) && !element.matches(":focus-within");
      element.classList.toggle("changed", this.#isModified(key));
    }
    this.#saveBar.classList.toggle("due", this.unsavedCount > 0);
    this.#discardButton.hidden = !this.unsavedCount;
    setChildren(
      this.#status,
      this.unsavedCount ? formatCount(this.unsavedCount, "unsaved change") : "No changes",
    );
    this.#scheduleValidation(delayMs);
  }

  // If the server rejects the request, the options stay unchanged, and saving reports the error.
  #scheduleValidation(delayMs) {
    const retryIfOffline = ({ code }) => code || this.#scheduleValidation(RETRY_AFTER_MS);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#validateChanges().catch(retryIfOffline), delayMs);
  }

  // Returns the first invalid row, if any.
  async #validateChanges() {
    const isNewest = this.#startValidation();
    const path = getAgentPath(this.name, "/review");
    const { problems, unavailable, models } = await requestApi("POST", path, {
      changes: this.#changes,
    });
    if (!isNewest()) return;
    let invalidRow;
    for (const [key, row] of this.#rows) {
      const belongsToRow = (keyPath) =>
        keyPath === key || (!this.#rows.has(keyPath) && getParentKey(keyPath) === key);
      const problem =
        row.control.validate?.() ?? problems[Object.keys(problems).find(belongsToRow)];
      row.showError(problem);
      if (problem) invalidRow ??= row;
      if (unavailable) row.disableOptions(unavailable[key] ?? {});
    }
    if (unavailable) this.#renderSummary(models);
    return invalidRow;
  }

  #renderSummary(models) {
    const { answers_with: strategy, tools, channels } = this.agent;
    const renderItem = (name, ...children) => h("li", {}, h("b", {}, name), ...children);
    const renderModel = ([name, { takes: inputTypes, context_tokens: contextTokens }]) =>
      renderItem(
        name,
        ...inputTypes.map((type) => createBadge(type)),
        `context of ${formatCount(contextTokens, "token")}`,
      );
    const renderList = (name, names) =>
      names.length > 0 && renderItem(name, ...names.map((label) => createBadge(label)));
    setChildren(
      this.#summary,
      strategy !== "model" && renderItem("Answers with", `its ${strategy}, set in the file`),
      ...Object.entries(models).map(renderModel),
      renderList("Tools", tools),
      renderList("Channels", channels),
    );
  }

  async #save() {
    if (!this.unsavedCount) return;
    clearTimeout(this.#timer);
    const invalidRow = await this.#validateChanges();
    if (invalidRow) {
      invalidRow.reveal();
      throw new Error("Nothing was saved. Correct the marked setting.");
    }
    const changes = (this.#savingChanges = { ...this.#changes });
    let overview;
    try {
      overview = await requestApi("PATCH", getAgentPath(this.name), {
        changes,
        was: this.#baseValues,
      });
    } catch (error) {
      // The message shows these values, so the next save may replace them.
      Object.assign(this.#baseValues, error.now);
      if (error.code === "conflict") await this.app.refresh();
      throw error;
    } finally {
      this.#savingChanges = {};
    }
    // Edits made during the save request remain unsaved.
    const savedValues = overview.agents.find(({ name }) => name === this.name).values;
    for (const [key, value] of Object.entries(changes)) {
      if (isEqual(value, this.#changes[key])) this.#changes[key] = savedValues[key];
      this.#baseValues[key] = savedValues[key];
    }
    this.app.applyOverview(overview, true);
    if (!this.unsavedCount)
      setChildren(this.#status, createIcon("done"), `Saved to ${this.file}, and running`);
  }
}
