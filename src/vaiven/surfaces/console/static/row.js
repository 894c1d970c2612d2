// One setting in the form: its label, help text, control, and validation messages.

import { createId, h, setChildren } from "../../page/static/dom.js";
import { renderInlineCode } from "./components.js";
import { getHelpText, getKeyLabel } from "./labels.js";

export class SettingRow {
  #reasonList = h("ul.reasons", { id: createId() });
  #errorLine = h("p.error", { id: createId() });

  constructor(field, control, ...extras) {
    const { element } = (this.control = control);
    const help = h("p.help", { id: createId() }, ...renderInlineCode(getHelpText(field)));
    const isGroup = element.hasAttribute("role") && element.tagName === "DIV";
    const label = h(
      isGroup ? "span.label" : "label.label", { id: createId() }, getKeyLabel(field.key),
    );
    if (isGroup) element.setAttribute("aria-labelledby", label.id);
    else label.htmlFor = element.id = createId();
    const descriptionIds = [help, this.#reasonList, this.#errorLine].map(({ id }) => id);
    element.setAttribute("aria-describedby", descriptionIds.join(" "));
    const isInline = element.matches("select, .switch, [type=number], [type=color]");
    this.element = h(
      `div.setting${isInline ? ".beside" : ""}`,
      { "data-key": field.key },
      h("div.about", {}, label, help),
      h("div.control", {}, element, ...extras),
      this.#reasonList,
      this.#errorLine,
    );
  }

  // Skips a control that already has `value`, which preserves its cursor position.
  setValue(value) {
    if (JSON.stringify(value) !== JSON.stringify(this.control.getValue()))
      this.control.setValue(value);
  }

  disableOptions(reasons) {
    if (!this.control.disableOptions) return;
    this.control.disableOptions(reasons);
    const byReason = new Map();
    for (const [value, reason] of Object.entries(reasons))
      byReason.set(reason, [...(byReason.get(reason) ?? []), this.control.getOptionLabel(value)]);
    const renderReason = ([reason, names]) =>
      h("li", {}, h("b", {}, names.join(", ")), `: ${reason}.`);
    setChildren(this.#reasonList, ...[...byReason].map(renderReason));
  }

  showError(message) {
    this.#errorLine.textContent = message ? `This cannot be saved: ${message}` : "";
    this.control.element.ariaInvalid = message ? "true" : null;
  }

  reveal() {
    this.element.hidden = false;
    this.element.scrollIntoView({ block: "center" });
    this.element.querySelector(":is(input, select, textarea):enabled")?.focus();
  }
}
