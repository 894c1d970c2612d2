// The Conversations tab: a searchable, exportable list, and the selected conversation.

import { h, setChildren } from "../../page/static/dom.js";
import { deleteResource, getAgentPath, requestApi } from "./api.js";
import {
  createBadge, createButton, createErrorLine, createExportButtons, createOption,
  createRequestTracker, formatCount, renderTimestamp, restoreFocus, showDialog,
} from "./components.js";
import { ConversationDetail } from "./conversation-detail.js";
import { KeyedList } from "./keyed-list.js";
import { renderRating } from "./transcript.js";

const SEARCH_DEBOUNCE_MS = 250;
const REFRESH_MS = 3000;
// A slow search is repeated less often, so that it takes at most a tenth of a server thread.
const REFRESH_IDLE_RATIO = 10;
const FILTERS = { all: "All", negative: "Not helpful", positive: "Helpful", failed: "Failed" };

export class ConversationsView {
  #startSearch = createRequestTracker();
  #startLoad = createRequestTracker();
  #listedQuery;
  #timer;
  #nextCursor;
  #selectedId;
  #rows = [];
  #detail;
  #isSearching = false;
  #searchInput = h("input", {
    type: "search",
    placeholder: "Search",
    maxLength: 500,
    "aria-label": "Search conversations",
    oninput: () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#search(), SEARCH_DEBOUNCE_MS);
    },
  });
  #filterSelect = h(
    "select",
    { "aria-label": "Show only", onchange: () => this.#search() },
    ...Object.entries(FILTERS).map((entry) => createOption(...entry)),
  );
  #list = new KeyedList(h("ul.found"));
  #status = h("p.empty", { role: "status" });
  #errorLine = createErrorLine();
  #moreButton = createButton("Show more", () => this.#search(this.#nextCursor));
  #detailPane = h("section.reader", { "aria-label": "Conversation", tabIndex: -1 });

  constructor(name) {
    this.name = name;
    this.listHash = `#/${name}/conversations`;
    const getExportPath = (format) => getAgentPath(name, `/export?${this.#buildQuery({ format })}`);
    this.element = h(
      "div.conversations",
      {},
      h(
        "section.finder",
        { "aria-label": "Conversations" },
        h("div.tools", { role: "search" }, this.#searchInput, this.#filterSelect),
        h("div.results", {}, this.#list.element, this.#status, this.#moreButton),
        this.#errorLine,
        h(
          "div.tools",
          {},
          h("small", {}, "Export this list"),
          ...createExportButtons(
            this.#errorLine, "the list", getExportPath, `${name}-conversations`,
          ),
        ),
      ),
      this.#detailPane,
    );
    setTimeout(() => this.#poll(), REFRESH_MS);
  }

  open() {
    this.#search();
  }

  // If `tabChanged`, returning to the list does not move the focus.
  async showConversation(id, tabChanged) {
    const [previousId, isNewest] = [this.#selectedId, this.#startLoad()];
    this.#selectedId = id;
    this.#detail = undefined;
    this.element.classList.toggle("reading", Boolean(id));
    this.#markSelected();
    if (!id) {
      if (!tabChanged) this.#list.getElement(previousId)?.firstChild.focus();
      return setChildren(
        this.#detailPane, h("p.empty", {}, "Choose a conversation to see the work behind it."),
      );
    }
    const backLink = h("a.back", { href: this.listHash }, "All conversations");
    setChildren(this.#detailPane, backLink, h("p.empty", {}, "Loading…"));
    const detail = new ConversationDetail(id, (path) => this.#confirmDelete(path));
    const [matchKey, phrase] = [
      this.#rows.find((row) => row.id === id)?.match, this.#searchInput.value,
    ];
    const error = await detail.load(matchKey).catch((error) => error);
    if (!isNewest()) return;
    setChildren(
      this.#detailPane, backLink, ...(error ? [h("p.empty", {}, error.message)] : detail.elements),
    );
    this.#detailPane.scrollTop = 0;
    this.#detailPane.focus({ preventScroll: true });
    if (error) return;
    this.#detail = detail;
    detail.scrollToMatch(matchKey, phrase);
  }

  #buildQuery(extraParams) {
    return new URLSearchParams({
      text: this.#searchInput.value,
      only: this.#filterSelect.value,
      ...extraParams,
    });
  }

  async #search(after = "") {
    const [isNewest, query] = [this.#startSearch(), this.#buildQuery().toString()];
    if (query !== this.#listedQuery) {
      // Clear the previous query's results, so that they are not mistaken for this one's.
      this.#showRows([]);
      this.#status.textContent = "Searching…";
      [this.#listedQuery, after] = [query, ""];
    }
    this.#moreButton.hidden = true;
    this.#errorLine.textContent = "";
    this.#isSearching = true;
    try {
      const page = await this.#fetchRows(after, 1, isNewest);
      if (!isNewest()) return;
      this.#nextCursor = page.after;
      this.#showRows([...(after ? this.#rows : []), ...page.rows]);
      if (after) restoreFocus(this.#list.getElement(page.rows[0]?.id)?.firstChild);
    } catch (error) {
      if (!isNewest()) return;
      this.#status.textContent = "";
      this.#errorLine.textContent = error.message;
      this.#moreButton.hidden = !after;
    } finally {
      if (isNewest()) this.#isSearching = false;
    }
  }

  // The server scans a limited number of conversations per request, so a page may be empty.
  async #fetchRows(after, minRowCount, isNewest) {
    const rows = [];
    do {
      const path = getAgentPath(this.name, `/conversations?${this.#buildQuery({ after })}`);
      const page = await requestApi("GET", path);
      rows.push(...page.conversations);
      after = page.after;
    } while (after && rows.length < minRowCount && isNewest());
    return { rows, after };
  }

  async #poll() {
    const startTime = performance.now();
    if (!document.hidden && this.element.checkVisibility() && !this.#isSearching)
      await this.#refresh().catch(() => {}); // The console's own poll reports an outage.
    const delay = Math.max(REFRESH_MS, (performance.now() - startTime) * REFRESH_IDLE_RATIO);
    setTimeout(() => this.#poll(), delay);
  }

  // Fetches the rows that are shown again, including those that "Show more" added.
  async #refresh() {
    if (this.#buildQuery().toString() !== this.#listedQuery) return;
    const isNewest = this.#startSearch();
    const { rows, after } = await this.#fetchRows("", this.#rows.length || 1, isNewest);
    if (!isNewest()) return;
    const getSelectedRow = () =>
      JSON.stringify(this.#rows.find(({ id }) => id === this.#selectedId));
    const previousRow = getSelectedRow();
    this.#nextCursor = after;
    this.#errorLine.textContent = "";
    this.#showRows(rows);
    if (getSelectedRow() !== previousRow) await this.#detail?.refresh();
  }

  #showRows(rows) {
    // A conversation that moved up between two requests is in both of their pages.
    this.#rows = [...Map.groupBy(rows, ({ id }) => id).values()].map(([row]) => row);
    this.#list.update(
      this.#rows.map((row) => ({ key: row.id, data: row, render: () => this.#renderRow(row) })),
    );
    this.#moreButton.hidden = !this.#nextCursor;
    const isFiltered = this.#searchInput.value.trim() || this.#filterSelect.value !== "all";
    const emptyText = isFiltered
      ? "No conversation matches."
      : "Nobody has written to this agent yet.";
    const status = rows.length ? "" : emptyText;
    if (this.#status.textContent !== status) this.#status.textContent = status;
    this.#markSelected();
  }

  #renderRow(row) {
    const subtitle = `${row.user_name} · ${formatCount(row.messages, "message")}`;
    const link = h(
      "a",
      {
        href: `${this.listHash}/${row.id}`,
        "data-id": row.id,
        // The open conversation's link changes no hash, but a new search may have another match.
        onclick: () => {
          if (row.id === this.#selectedId && row.match) this.showConversation(row.id);
        },
      },
      h(
        "div",
        {},
        h("b", { dir: "auto" }, row.title || "Untitled"),
        renderTimestamp(row.updated_at),
      ),
      row.excerpt && h("p", { dir: "auto" }, row.excerpt),
      h(
        "div",
        {},
        h("small", {}, subtitle),
        row.failed && createBadge("Failed", ".negative"),
        ...["positive", "negative"].map(
          (feedback) => row[feedback] && renderRating(feedback, row[feedback]),
        ),
      ),
    );
    return h("li", {}, link);
  }

  #markSelected() {
    for (const link of this.#list.element.querySelectorAll("a"))
      link.ariaCurrent = link.dataset.id === this.#selectedId ? "true" : null;
  }

  #confirmDelete(path) {
    showDialog({
      title: "Delete this conversation?",
      content: [h("p", {}, "Its messages, files and speech are deleted for good.")],
      action: "Delete",
      danger: true,
      confirm: async () => {
        await deleteResource(path);
        location.hash = this.listHash;
        this.#search();
      },
    });
  }
}
