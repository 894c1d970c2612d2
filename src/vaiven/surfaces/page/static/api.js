// The native API client: tokens, requests, uploads and the event stream.

import { localStore } from "./dom.js";
import { t } from "./i18n.js";

const RENEW_WITHIN_SECONDS = 29 * 86400;
const REQUEST_TIMEOUT_MS = 30000;
// The server sends a heartbeat every 15 seconds, so a connection idle for this long is dead.
const IDLE_TIMEOUT_MS = 40000;

export class ApiError extends Error {
  constructor(code, message, status = 0, retryAfter = 0) {
    super(message);
    Object.assign(this, { code, status, retryAfter });
  }

  get retryable() {
    return (
      this.code === "offline" ||
      this.status === 503 ||
      (this.status === 429 && this.retryAfter <= 60)
    );
  }
}

const createOfflineError = () => new ApiError("offline", t("offline"));

function parseError(status, body, retryAfter) {
  try {
    const { code, message } = JSON.parse(body).error;
    return new ApiError(code, message, status, +retryAfter);
  } catch {
    // The response came from a proxy, not the server.
    return status < 500 ? new ApiError("refused", `HTTP ${status}`, status) : createOfflineError();
  }
}

async function fetchOrThrow(url, options) {
  let response, body;
  try {
    response = await fetch(url, { credentials: "omit", ...options });
    if (response.ok) return response;
    body = await response.text();
  } catch {
    throw createOfflineError();
  }
  throw parseError(response.status, body, response.headers.get("retry-after"));
}

// Only XMLHttpRequest reports an upload's progress in every browser.
function postForm(url, token, form, signal, onProgress) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  const resetWatchdog = startWatchdog(() => request.abort());
  request.open("POST", url);
  request.setRequestHeader("authorization", `Bearer ${token}`);
  request.upload.onprogress = ({ loaded, total }) => {
    resetWatchdog();
    onProgress(loaded / total);
  };
  signal.addEventListener("abort", () => request.abort());
  request.send(form);
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      const { status, responseText } = request;
      if (status === 200) resolve(responseText);
      else if (!status) reject(createOfflineError());
      else reject(parseError(status, responseText, request.getResponseHeader("retry-after")));
    };
  });
}

// Calls `onTimeout` after `IDLE_TIMEOUT_MS`. The returned function restarts the timer.
function startWatchdog(onTimeout) {
  let timer = setTimeout(onTimeout, IDLE_TIMEOUT_MS);
  return () => {
    clearTimeout(timer);
    timer = setTimeout(onTimeout, IDLE_TIMEOUT_MS);
  };
}

export class ApiClient {
  #token;
  #tokenRequest;
  #hasFixedToken;
  // The `visitor` and `anonymous` fields of the agent response. All requests use this identity.
  identity;
  onSuccess;
  onVisitorChange;

  // `token` is a site's token for its user, and `getToken` fetches one, or null for a guest.
  // With neither, the visitor is anonymous.
  constructor(serverUrl, agent, token, getToken) {
    this.baseUrl = new URL("api/", serverUrl).href;
    this.agentPath = `agents/${encodeURIComponent(agent)}`;
    this.#token = token;
    this.#hasFixedToken = Boolean(token);
    this.getToken = getToken;
    this.usesSiteToken = Boolean(token || getToken);
  }

  request(method, path, body) {
    return this.#withToken((token) => this.#requestJson(token, method, path, body));
  }

  // A token stays valid after its user signs out of the site, so fetch the current user's.
  async verifyVisitor() {
    if (this.getToken && !this.#hasFixedToken) await this.#refreshToken();
  }

  async uploadFile(path, ...args) {
    return JSON.parse(
      await this.#withToken((token) => postForm(this.baseUrl + path, token, ...args)),
    );
  }

  // Uses `fetch`, because `EventSource` cannot send a token. Resolves when the connection closes.
  async streamEvents(path, lastEventId, controller, onOpen, onEvent) {
    const resetWatchdog = startWatchdog(() => controller.abort());
    const { body } = await this.#withToken((token) =>
      fetchOrThrow(this.baseUrl + path, {
        headers: { authorization: `Bearer ${token}`, "last-event-id": lastEventId },
        signal: controller.signal,
      }),
    );
    onOpen();
    const [reader, decoder] = [body.getReader(), new TextDecoder()];
    for (let partialLine = "", id = lastEventId; ; resetWatchdog()) {
      const { value } = await reader.read().catch(() => ({}));
      if (!value || controller.signal.aborted) return;
      const lines = decoder.decode(value, { stream: true }).split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop();
      for (const line of lines) {
        if (line.startsWith("id: ")) id = line.slice(4);
        if (line.startsWith("data: ")) onEvent(JSON.parse(line.slice(6)), id);
      }
    }
  }

  async #requestJson(token, method, path, body) {
    const response = await fetchOrThrow(this.baseUrl + path, {
      method,
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body && { "content-type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    if (response.status === 204) return null;
    return response.json().catch(() => Promise.reject(createOfflineError()));
  }

  async #withToken(request) {
    const token = this.#token || (await this.#refreshToken());
    const result = await request(token).catch(async (error) => {
      if (error.status !== 401) throw error;
      return request(
        this.#token && this.#token !== token ? this.#token : await this.#refreshToken(token),
      );
    });
    this.onSuccess();
    return result;
  }

  #refreshToken(rejectedToken) {
    this.#tokenRequest ??= this.#replaceToken(rejectedToken).finally(
      () => (this.#tokenRequest = null),
    );
    return this.#tokenRequest;
  }

  async #replaceToken(rejectedToken) {
    const token =
      (this.usesSiteToken && (await this.#fetchSiteToken())) ||
      (await this.#getAnonymousToken(rejectedToken));
    if (this.identity && token !== this.#token) {
      const { visitor, anonymous } = await this.#requestJson(token, "GET", this.agentPath);
      if (visitor !== this.identity.visitor) {
        // A site that names no user gets a new visitor with each token.
        if (anonymous && this.identity.anonymous && this.#token && !rejectedToken)
          return this.#token;
        this.onVisitorChange();
        throw new ApiError("expired", t("expired"));
      }
    }
    return (this.#token = token);
  }

  async #fetchSiteToken() {
    if (!this.getToken) throw new ApiError("expired", t("expired"));
    let token;
    try {
      token = await this.getToken();
    } catch {
      throw createOfflineError();
    }
    if (!token) this.#token = null;
    return token;
  }

  #getAnonymousToken(rejectedToken) {
    const key = `${this.baseUrl}${this.agentPath} token`;
    const requestToken = (token) => this.#requestJson(token, "POST", `${this.agentPath}/visitors`);
    const loadToken = async () => {
      let stored = localStore.get(key);
      const isFresh = stored?.expires_at > Date.now() / 1000 + RENEW_WITHIN_SECONDS;
      if (isFresh && stored.token !== rejectedToken) return stored.token;
      stored &&= await requestToken(stored.token).catch((error) => {
        if (error.status !== 401) throw error;
      });
      stored ??= await requestToken();
      localStore.set(key, stored);
      return stored.token;
    };
    // The lock makes tabs that open concurrently share one visitor.
    return navigator.locks ? navigator.locks.request(key, loadToken).catch(loadToken) : loadToken();
  }
}
