// A list whose unchanged items keep their elements, and so their focus, playback and open details.

export class KeyedList {
  #rendered = new Map();

  constructor(element) {
    this.element = element;
  }

  getElement(key) {
    return this.#rendered.get(key)?.element;
  }

  // Each item has a `key`, the `data` that it shows, and a `render` function.
  update(items) {
    const previous = this.#rendered;
    const focusedKey = [...previous].find(([, { element }]) =>
      element.contains(document.activeElement),
    )?.[0];
    this.#rendered = new Map();
    for (const { key, data, render } of items) {
      const signature = JSON.stringify(data);
      const isUnchanged = previous.get(key)?.signature === signature;
      this.#rendered.set(key, isUnchanged ? previous.get(key) : { signature, element: render() });
    }
    for (const [key, { element }] of previous)
      if (this.getElement(key) !== element) element.remove();
    let next = this.element.firstChild;
    for (const { element } of this.#rendered.values()) {
      if (element === next) next = next.nextSibling;
      else this.element.insertBefore(element, next);
    }
    if (document.activeElement === document.body)
      this.getElement(focusedKey)?.querySelector("a, summary")?.focus({ preventScroll: true });
  }
}
