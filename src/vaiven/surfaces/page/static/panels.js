// The status line, the welcome panel and the error panel.

import { createIcon, createTextButton, h } from "./dom.js";
import { t } from "./i18n.js";
import { isSetupError, localizeNotice } from "./notices.js";

export const isLoading = ({ code }) => code === "model_loading" || code === "model_downloading";

// Only the operator opens a page on a loopback host or from a file.
const IS_LOCAL = /^(localhost|127\.0\.0\.1|\[::1\]|)$/.test(location.hostname);

// On a public site, a hint about the setup goes to the browser's console instead.
function routeSetupHint(hint) {
  if (IS_LOCAL) return hint;
  if (hint) console.warn(`Vaivén: ${hint}`);
}

export function renderStatusLine(notice) {
  const hint = notice.code === "demo_model" && routeSetupHint(t("demoHint"));
  const text = h("span", {}, localizeNotice(notice), hint && ` ${hint}`);
  return h("p", {}, createIcon(isLoading(notice) ? "running" : "warning"), text);
}

export function renderWelcomePanel({ greeting, starters }, onStarter) {
  const renderStarter = (text) =>
    h("button", { dir: "auto", onclick: () => onStarter(text) }, text);
  return [
    h("span.mark", {}, createIcon("chat")),
    h("p", { dir: "auto" }, greeting || t("greeting")),
    h("div.starters", {}, ...starters.map(renderStarter)),
  ];
}

function describeError(error, host, api) {
  if (error.status === 404 || host.hasAttribute("missing")) return [t("noAgent")];
  if (error.status === 401 && api.usesSiteToken) return [t(api.identity ? "expired" : "signIn")];
  if (error.status === 401) return [t("closed"), t("closedHint", host.getAttribute("agent"))];
  if (isSetupError(error)) return [localizeNotice(error), error.message];
  // A script cannot distinguish a network failure from a CORS rejection.
  const isCrossOrigin = !api.baseUrl.startsWith(`${location.origin}/`);
  if (error.code === "offline" && location.protocol === "file:")
    return [t("offline"), t("fileHint")];
  return [
    localizeNotice(error),
    error.code === "offline" && isCrossOrigin && t("offlineHint", location.origin),
  ];
}

export function renderErrorPanel(error, { host, api }, onRetry) {
  const [message, setupHint] = describeError(error, host, api);
  const hint = routeSetupHint(setupHint);
  const lines = [h("p", {}, message), hint && h("small", {}, hint)];
  return h(
    "div.problem",
    { role: "alert" },
    createIcon("warning"),
    ...lines,
    createTextButton(t("retry"), onRetry),
  );
}
