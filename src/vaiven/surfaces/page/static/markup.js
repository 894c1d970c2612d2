// Renders the server's sanitised HTML incrementally. This is the only file that parses HTML.

import { copyText, createIconButton, h, setButtonIcon } from "./dom.js";
import { t } from "./i18n.js";

// Layout time is proportional to a reply's length, so a long reply is rendered less often.
const CHARACTERS_PER_MS = 250;

let policy;

function parseHtml(html) {
  const options = { createHTML: (trusted) => trusted };
  policy ??= window.trustedTypes?.createPolicy("vaiven", options) ?? options;
  return h("template", { innerHTML: policy.createHTML(html) }).content;
}

export function createCopyButton(label, getText) {
  const button = createIconButton("copy", label, async () => {
    await copyText(getText(), button);
    setButtonIcon(button, "done", t("copied"));
    setTimeout(() => setButtonIcon(button, "copy", label), 1500);
  });
  return button;
}

function addImageLoader(link) {
  const alt = link.textContent;
  link.append(h("small", {}, t("showImage", link.hostname)));
  link.onclick = (event) => {
    event.preventDefault();
    // If the image cannot be shown here, a second click opens it in a tab.
    link.onclick = null;
    const image = h("img", { alt, referrerPolicy: "no-referrer", src: link.href });
    image.onload = () => {
      link.className = "";
      link.replaceChildren(image);
    };
  };
}

export class MarkupView {
  element = h("div.markup");
  #closedHtml = "";
  #openHtml = "";
  #closedLength = 0;
  #openNodes = [];
  #timer;
  // The innermost element that the closed HTML leaves unfinished, such as a long table's body.
  #openElement = this.element;

  applyPatch({ keep, html, closed }) {
    if (keep < this.#closedHtml.length) {
      this.#openHtml = this.#closedHtml + this.#openHtml;
      this.#closedHtml = "";
      this.#openElement = this.element;
      this.element.replaceChildren();
    }
    this.#openHtml = this.#openHtml.slice(0, keep - this.#closedHtml.length) + html;
    this.#closedLength = closed;
    const delayMs = this.#closedHtml.length / CHARACTERS_PER_MS;
    if (delayMs < 16) this.#render();
    else this.#timer ??= setTimeout(() => this.#render(), delayMs);
  }

  flush() {
    if (this.#timer) this.#render();
  }

  #render() {
    clearTimeout(this.#timer);
    this.#timer = null;
    for (const node of this.#openNodes) node.remove();
    const newlyClosed = this.#openHtml.slice(0, this.#closedLength - this.#closedHtml.length);
    this.#openHtml = this.#openHtml.slice(newlyClosed.length);
    if (newlyClosed) {
      this.#closedHtml += newlyClosed;
      // The parser puts the comment in whichever element is still open.
      let marker = this.#appendHtml(`${newlyClosed}<!---->`).at(-1);
      while (marker.lastChild) marker = marker.lastChild;
      this.#openElement = marker.parentNode;
      marker.remove();
    }
    this.#openNodes = this.#openHtml ? this.#appendHtml(this.#openHtml) : [];
  }

  // Parses `html` as a continuation of `#closedHtml`. Returns the added nodes in document order.
  #appendHtml(html) {
    const targets = [this.#openElement];
    while (targets[0] !== this.element) targets.unshift(targets[0].parentNode);
    const openTags = targets.slice(1).map((target) => `<${target.localName}>`);
    const sources = [parseHtml(openTags.join("") + html)];
    const [blocks, images] = ["pre", "a.image"].map((selector) => [
      ...sources[0].querySelectorAll(selector),
    ]);
    for (const _ of openTags) sources.push(sources.at(-1).removeChild(sources.at(-1).firstChild));
    const addedNodes = [];
    while (targets.length) {
      const source = sources.pop();
      for (const node of source.childNodes) addedNodes.push(node);
      const target = targets.pop();
      while (source.firstChild) target.append(source.firstChild);
    }
    for (const block of blocks) {
      block.prepend(createCopyButton(t("copyCode"), () => block.lastChild.textContent));
    }
    images.forEach(addImageLoader);
    return addedNodes;
  }
}
