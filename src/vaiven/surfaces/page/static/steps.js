// The status lines of a turn's tools and workflows. They outlive the attempt that reported them.

import { createIcon, h, setChildren } from "./dom.js";
import { t } from "./i18n.js";

// The server's label for a call that the operator did not label.
const DEFAULT_LABEL = "Working";
const STATE_ICONS = { failed: "warning", interrupted: "ellipsis" };

export const getStepLabel = ({ label }) => (label === DEFAULT_LABEL ? t("working") : label);

export class StepList {
  element = h("div.steps");
  #lines = new Map();

  update(status) {
    const { call, label, state } = status;
    const key = `${call} ${label}`;
    const line = this.#lines.get(key)?.line ?? this.element.appendChild(h("p"));
    this.#lines.set(key, { line, status });
    line.className = `step ${state}`;
    setChildren(
      line,
      createIcon(STATE_ICONS[state] ?? state),
      h("span", { dir: "auto" }, getStepLabel(status)),
      h("span.unseen", {}, `: ${t(state)}`),
    );
  }

  // Call when an attempt ends. A tool call that outlives it may still report its outcome.
  interrupt() {
    for (const { status } of this.#lines.values())
      if (status.state === "running") this.update({ ...status, state: "interrupted" });
  }
}
