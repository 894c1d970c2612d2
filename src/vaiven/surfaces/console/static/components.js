// Shared UI components. Nothing in the console parses HTML.

import { copyText, createIcon, createId, h, setChildren } from "../../page/static/dom.js";
import { downloadFile } from "./api.js";

export const createButton = (label, onclick, classes = "") =>
  h(`button.button${classes}`, { type: "button", onclick }, label);

export const createBadge = (text, classes = "") => h(`span.badge${classes}`, {}, text);

export const createWarning = (text, classes = "") =>
  h(`div.note${classes}`, {}, createIcon("warning"), h("p", {}, text));

export const createErrorLine = () => h("p.error", { role: "alert" });

// Renders `backticked` segments of `text` as <code>.
export const renderInlineCode = (text) =>
  text.split("`").map((segment, index) => (index % 2 ? h("code", {}, segment) : segment));

export const createCard = (title, description, ...children) =>
  h(
    "section.card",
    {},
    h(
      "header", {}, h("h2", {}, title), description && h("p", {}, ...renderInlineCode(description)),
    ),
    ...children,
  );

export function createField(label, control) {
  control.id = createId();
  return h("div.labelled", {}, h("label", { htmlFor: control.id }, label), control);
}

export const createOption = (value, label = value) => h("option", { value }, label);

// Returns a non-reentrant handler that runs `action` and shows its error in `errorLine`. It ignores
// the second click of a double click, which may come after `action` has finished.
export const createHandler = (errorLine, action) => async (event) => {
  event.preventDefault();
  const source = event.submitter ?? event.currentTarget;
  if (source.ariaBusy || event.detail > 1) return;
  source.ariaBusy = "true";
  errorLine.textContent = "";
  try {
    await action(event);
  } catch (error) {
    errorLine.textContent = error.message;
  } finally {
    source.ariaBusy = null;
  }
};

export const createExportButtons = (errorLine, subject, getPath, fileName) =>
  ["json", "csv"].map((format) => {
    const handleClick = createHandler(errorLine, () =>
      downloadFile(getPath(format), `${fileName}.${format}`),
    );
    const element = createButton(format.toUpperCase(), handleClick);
    element.setAttribute("aria-label", `Export ${subject} as ${format.toUpperCase()}`);
    return element;
  });

// Focuses `element` if the focus was lost, as when the focused button hides itself.
export function restoreFocus(element) {
  if (document.activeElement.matches("body, [hidden]")) element?.focus({ preventScroll: true });
}

// For overlapping requests: each call returns a function that tests whether it is the newest.
export function createRequestTracker() {
  let latestId = 0;
  return () => {
    const requestId = ++latestId;
    return () => requestId === latestId;
  };
}

export function createSnippet(name, text) {
  const copyButton = createButton("Copy", async () => {
    await copyText(text, copyButton);
    setChildren(copyButton, createIcon("done"), "Copied");
    setTimeout(() => setChildren(copyButton, "Copy"), 1500);
  });
  copyButton.setAttribute("aria-label", `Copy ${name}`);
  return h("div.snippet", {}, h("pre", {}, text), copyButton);
}

// Shows a modal form, which closes once `confirm` has succeeded.
export function showDialog({ title, content, action, danger, confirm }) {
  const [errorLine, id] = [createErrorLine(), createId()];
  const onsubmit = createHandler(errorLine, async () => {
    await confirm();
    dialog.close();
  });
  const dialog = h(
    "dialog",
    { "aria-labelledby": id, onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", { id }, title),
      ...content,
      errorLine,
      h(
        "div.actions",
        {},
        createButton("Cancel", () => dialog.close()),
        h(`button.button${danger ? ".destroy" : ".primary"}`, {}, action),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatDuration = (seconds) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;

export function renderTimestamp(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  const style = { timeStyle: "short", ...(!isToday && { dateStyle: "medium" }) };
  const properties = { dateTime: date.toISOString(), title: date.toLocaleString() };
  return h("time", properties, date.toLocaleString([], style));
}
