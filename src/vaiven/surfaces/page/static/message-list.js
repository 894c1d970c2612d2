// The message list. It scrolls with new text only while the user is at its end.

import { createIconButton, createTextButton, h, setChildren } from "./dom.js";
import { t } from "./i18n.js";

const END_THRESHOLD_PIXELS = 24;

export class MessageList {
  views = [];
  #list = h("div.list", { role: "log", "aria-live": "off", "aria-label": t("messages") });
  #olderButton = createTextButton(t("earlier"), () => this.onLoadOlder());
  welcome = h("div.welcome");
  #content = h("div.content", {}, this.welcome, this.#olderButton, this.#list);
  #scroller = h(
    "div.scroller", { tabIndex: 0, role: "group", "aria-label": t("chat") }, this.#content,
  );
  #latestButton = createIconButton("down", t("latest"), () => this.scrollToEnd(), ".latest");
  element = h("div.thread", {}, this.#scroller, this.#latestButton);
  #autoScroll = true;
  #lastScrollTop = 0;

  constructor() {
    this.#olderButton.classList.add("earlier");
    this.#scroller.onscroll = () => this.#handleScroll();
    const resizeObserver = new ResizeObserver(
      () => this.#autoScroll && this.views.length && this.scrollToEnd(),
    );
    resizeObserver.observe(this.#content);
    resizeObserver.observe(this.#scroller);
    const options = { root: this.#scroller, rootMargin: "400px" };
    const handleIntersection = (entries) => entries.at(-1).isIntersecting && this.onLoadOlder();
    new IntersectionObserver(handleIntersection, options).observe(this.#olderButton);
  }

  clear(loading) {
    this.views = [];
    setChildren(this.#list);
    this.hasOlder = false;
    this.welcome.hidden = loading;
    this.scrollToEnd();
  }

  set hasOlder(hasOlder) {
    this.#olderButton.hidden = !hasOlder;
  }

  // Inserts or moves `view` by its `order`: by turn, with the reply after the user's messages.
  insertView(view) {
    const { views } = this;
    let index = views.indexOf(view);
    const isInOrder =
      index >= 0 &&
      !(views[index - 1]?.order > view.order) &&
      !(views[index + 1]?.order < view.order);
    if (isInOrder) return;
    if (index >= 0) views.splice(index, 1);
    index = views.findLastIndex((other) => other.order <= view.order) + 1;
    this.#list.insertBefore(view.element, views[index]?.element ?? null);
    views.splice(index, 0, view);
    this.welcome.hidden = true;
  }

  // Inserts older `views` at the top, and preserves the visible scroll position.
  prepend(views, hasOlder) {
    const distanceToEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.views.unshift(...views);
    this.#list.prepend(...views.map((view) => view.element));
    this.hasOlder = hasOlder;
    this.welcome.hidden = this.views.length > 0;
    this.#lastScrollTop = this.#scroller.scrollTop = this.#scroller.scrollHeight - distanceToEnd;
  }

  remove(view) {
    this.views = this.views.filter((other) => other !== view);
    view.element.remove();
    this.welcome.hidden = this.views.length > 0;
  }

  scrollToEnd() {
    this.#setAutoScroll(true);
    this.#scroller.scrollTop = this.views.length ? this.#scroller.scrollHeight : 0;
    this.#lastScrollTop = this.#scroller.scrollTop;
  }

  #handleScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const distanceToEnd = scrollHeight - clientHeight - scrollTop;
    if (scrollTop < this.#lastScrollTop && distanceToEnd > 2) this.#setAutoScroll(false);
    else if (distanceToEnd < END_THRESHOLD_PIXELS) this.#setAutoScroll(true);
    this.#lastScrollTop = scrollTop;
  }

  #setAutoScroll(enabled) {
    this.#autoScroll = this.#latestButton.hidden = enabled;
  }
}
