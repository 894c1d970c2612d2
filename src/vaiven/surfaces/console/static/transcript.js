// Renders a conversation's messages, with each reply's model requests, steps and tool calls.

import { createIcon, h } from "../../page/static/dom.js";
import { createBadge, formatCount, formatDuration, renderTimestamp } from "./components.js";

export const getMessageKey = ({ role, id }) => `${role}:${id}`;

export const renderRating = (feedback, count = 1) =>
  h(
    `span.badge.${feedback}`,
    {},
    createIcon("thumb"),
    feedback === "positive" ? "Helpful" : "Not helpful",
    count > 1 && ` ×${count}`,
  );

const renderDetails = (summary, ...children) =>
  h("details", {}, h("summary", {}, ...summary), h("div.folded", {}, ...children));

const renderTextBlock = (name, text) =>
  text && h("div", {}, h("h4", {}, name), h("pre", { dir: "auto" }, text));

function formatJson(json) {
  // Parsing would round a long number, and the operator needs the exact value.
  if (/\d{16}/.test(json)) return json;
  try {
    return JSON.stringify(JSON.parse(json), null, 2);
  } catch {
    return json;
  }
}

const renderPlayer = (tag, src, name) =>
  h(tag, { src, controls: true, preload: "none", "aria-label": name });

function renderPart(part, recordings) {
  const { type, url, name, text, recording } = part;
  if (type === "text")
    return [
      h("p", { dir: "auto" }, text),
      recording && renderPlayer("audio", recordings[recording], "Recording"),
    ];
  const size = `${Math.ceil(part.size / 1024).toLocaleString("en")} KB`;
  const link = { href: url, download: name, target: "_blank" };
  return [
    type === "image" && h("img", { src: url, alt: "", loading: "lazy" }),
    (type === "audio" || type === "video") && renderPlayer(type, url, name),
    part.transcript && h("p", { dir: "auto" }, part.transcript),
    part.purpose !== "speech" &&
      h("a.file", link, createIcon("file"), h("bdi", {}, name), h("small", {}, size)),
  ];
}

function formatTokenUsage(requests) {
  const sumTokens = (field) => requests.reduce((sum, request) => sum + (request[field] ?? 0), 0);
  const [inputCount, outputCount] = [sumTokens("input_tokens"), sumTokens("output_tokens")];
  const cachedCount = sumTokens("cached_tokens");
  const cached = cachedCount > 0 ? ` (${cachedCount.toLocaleString("en")} cached)` : "";
  const input = `${formatCount(inputCount, "token")} in${cached}`;
  return inputCount + outputCount > 0 && `${input}, ${outputCount.toLocaleString("en")} out`;
}

function renderRequest(request, index, requests) {
  const unchanged = "The same as in the previous request.";
  const order = requests.length > 1 ? `, request ${index + 1} of ${requests.length}` : "";
  const historyCount = request.earlier_entries;
  return renderDetails(
    [h("span", {}, "What ", h("b", {}, request.model), ` received${order}`)],
    renderTextBlock("Instructions", request.instructions ?? unchanged),
    historyCount && h("p.help", {}, `Then ${formatCount(historyCount, "item")} of history.`),
    renderTextBlock("Message", request.message?.join("\n\n") ?? unchanged),
    renderTextBlock("Tools offered", request.tools?.join(", ")),
    renderTextBlock("Reasoning", request.reasoning?.join("")),
    requests.length > 1 &&
      formatTokenUsage([request]) &&
      h("p.help", {}, formatTokenUsage([request])),
  );
}

const renderStateBadge = (state) =>
  state !== "done" && createBadge(state, state === "running" ? "" : ".negative");

const renderToolCall = (call) =>
  renderDetails(
    [
      h("span", {}, "Called ", h("b", {}, call.tool)),
      renderStateBadge(call.state),
      call.ended_at && h("small", {}, formatDuration(call.ended_at - call.started_at)),
    ],
    renderTextBlock("Arguments", formatJson(call.arguments)),
    renderTextBlock("Result", call.result),
  );

const renderSteps = (steps) =>
  renderDetails(
    [`Took ${formatCount(steps.length, "step")}`],
    h(
      "ol", {}, ...steps.map(({ step, state }) => h("li", {}, `${step} `, renderStateBadge(state))),
    ),
  );

function renderMessage(message, details, calls, page) {
  const { role, status, feedback } = message;
  const { requests = [], steps, seconds, first_text_seconds: firstTextSeconds } = details;
  const metrics = [
    firstTextSeconds >= 0 && `first text in ${formatDuration(firstTextSeconds)}`,
    seconds >= 0 && `${formatDuration(seconds)} in all`,
    formatTokenUsage(requests),
  ].filter(Boolean);
  const trace = [
    ...requests.map(renderRequest), steps && renderSteps(steps), ...calls.map(renderToolCall),
  ];
  const parts = message.parts.filter((part) => part.type !== "text" || part.text);
  return h(
    `li.said.${role}`,
    {},
    h(
      "div.byline",
      {},
      h("h3", {}, role === "user" ? page.user_name : page.agent),
      renderTimestamp(message.created_at),
      status &&
        status !== "completed" &&
        createBadge(status, status === "failed" ? ".negative" : ""),
      feedback && renderRating(feedback),
    ),
    parts.length > 0 &&
      h("div.words", {}, ...parts.flatMap((part) => renderPart(part, page.recordings))),
    ...(message.notices ?? []).map((notice) => h("p.help", {}, notice.message)),
    details.failure ? h("p.help", {}, details.failure) : false,
    trace.some(Boolean) && h("div.work", {}, ...trace),
    metrics.length > 0 && h("small.measures", {}, metrics.join(" · ")),
  );
}

// Items for a `KeyedList`.
export const buildMessageItems = (page) =>
  page.messages.map((message) => {
    const details = (message.role === "assistant" && page.details[message.id]) || {};
    // A turn that has no reply yet shows its calls under its last message.
    const isLast = page.messages.findLast(({ turn }) => turn === message.turn) === message;
    const calls = isLast ? page.calls.filter(({ turn }) => turn === message.turn) : [];
    const render = () => renderMessage(message, details, calls, page);
    return { key: getMessageKey(message), data: [message, calls], render };
  });
