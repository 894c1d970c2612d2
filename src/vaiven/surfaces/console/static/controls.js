// One control per kind of setting, with `element`, `getValue()` and `setValue(value)`. Controls
// with options add `disableOptions(reasons)`; `validate()` reports errors that `getValue()` would
// hide. Each edit dispatches an `input` event.

import { createIconButton, createId, h } from "../../page/static/dom.js";
import { createButton, createOption } from "./components.js";
import { getValueLabel } from "./labels.js";

const TEXTAREA_ROWS = { instructions: 4, "page.greeting": 2, "page.privacy_notice": 2 };

function createTextControl(field) {
  const rows = TEXTAREA_ROWS[field.key];
  const element = rows ? h("textarea", { rows }) : h("input", { type: "text", spellcheck: false });
  if (/^#\w{6}$/.test(field.default)) element.type = "color";
  element.dir = "auto";
  return {
    element,
    getValue: () => element.value || (field.optional ? null : ""),
    setValue: (value) => (element.value = value ?? ""),
  };
}

function createNumberControl({ minimum, maximum, whole: isInteger }) {
  const limits = { min: minimum ?? "", max: maximum ?? "", step: isInteger ? 1 : "any" };
  const element = h("input", { type: "number", ...limits });
  return {
    element,
    getValue: () => (element.value === "" ? "" : element.valueAsNumber),
    setValue: (value) => (element.value = value),
  };
}

function createSwitchControl() {
  const element = h("input.switch", { type: "checkbox", role: "switch" });
  return {
    element,
    getValue: () => element.checked,
    setValue: (value) => (element.checked = value),
  };
}

function createListControl() {
  const element = h("textarea", { rows: 2, placeholder: "One on each line", dir: "auto" });
  const getLines = () => element.value.split("\n").map((line) => line.trim());
  return {
    element,
    getValue: () => getLines().filter(Boolean),
    setValue: (value) => (element.value = value.join("\n")),
  };
}

function createSelectControl(field, names) {
  const options = names.map((name) => createOption(name));
  const element = h("select", {}, field.optional && createOption("", "None"), ...options);
  return {
    element,
    getValue: () => element.value || null,
    setValue: (value) => (element.value = value ?? ""),
    disableOptions(reasons) {
      for (const item of options) item.disabled = Object.hasOwn(reasons, item.value);
    },
    getOptionLabel: (value) => value,
  };
}

function createOptionsControl({ options, kind }) {
  const [name, type] = [createId(), kind === "choice" ? "radio" : "checkbox"];
  const inputs = options.map((value) => h("input", { type, name, value }));
  const labels = inputs.map((input) => h("label", {}, input, getValueLabel(input.value)));
  const getChecked = () => inputs.filter((input) => input.checked).map((input) => input.value);
  return {
    element: h(`div.${kind}`, { role: kind === "choice" ? "radiogroup" : "group" }, ...labels),
    getValue: () => (kind === "choice" ? getChecked()[0] : getChecked()),
    setValue(value) {
      for (const input of inputs) input.checked = [value].flat().includes(input.value);
    },
    disableOptions(reasons) {
      for (const input of inputs) input.disabled = input.value in reasons;
    },
    getOptionLabel: getValueLabel,
  };
}

// Edits voices by language. `attachPreview` adds suggestions and a preview to a voice's input.
function createMapControl(attachPreview) {
  const rows = h("div.pairs");
  const addRow = (language = "", voice = "") => {
    const createInput = (value, name, placeholder) =>
      h("input", { type: "text", spellcheck: false, value, placeholder, "aria-label": name });
    const [tagInput, voiceInput] = [
      createInput(language, "Language tag", "es"), createInput(voice, "Its voice", ""),
    ];
    const removeButton = createIconButton("close", "Remove this voice", () => {
      row.remove();
      addButton.focus();
      rows.dispatchEvent(new Event("input", { bubbles: true }));
    });
    const previewButton = attachPreview(voiceInput, () => tagInput.value);
    const row = rows.appendChild(
      h("div.pair", {}, tagInput, voiceInput, previewButton, removeButton),
    );
    return tagInput;
  };
  const addButton = createButton("Add a language", () => addRow().focus());
  const readPair = (row) => [...row.querySelectorAll("input")].map((input) => input.value.trim());
  const readPairs = () => [...rows.children].map(readPair).filter((pair) => pair.join(""));
  return {
    element: h("div", { role: "group" }, rows, addButton),
    getValue: () => Object.fromEntries(readPairs()),
    validate() {
      const tags = readPairs().map(([tag]) => tag);
      const duplicate = tags.find((tag, index) => tags.indexOf(tag) < index);
      if (duplicate) return `"${duplicate}" is listed twice`;
    },
    setValue(value) {
      rows.replaceChildren();
      for (const pair of Object.entries(value)) addRow(...pair);
    },
  };
}

export function createControl(field, names, attachPreview) {
  if (names) return createSelectControl(field, names);
  if (field.kind === "map") return createMapControl(attachPreview);
  return {
    text: createTextControl,
    number: createNumberControl,
    switch: createSwitchControl,
    table: createSwitchControl,
    list: createListControl,
    choice: createOptionsControl,
    choices: createOptionsControl,
  }[field.kind](field);
}
