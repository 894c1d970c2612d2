// The console's token and API client.

import { h, localStore } from "../../page/static/dom.js";

// Derived from the script's URL, so that any path prefix works.
const API_URL = new URL("api/", document.currentScript.src);
const TOKEN_KEY = `${API_URL} token`;

let token = localStore.get(TOKEN_KEY);

export const hasToken = () => Boolean(token);

// Call `persistToken` only after a successful request, so that an old link replaces no valid token.
export const setToken = (value) => (token = value);

export const persistToken = () => localStore.set(TOKEN_KEY, token);

// Calls `onChange` when another tab signs in or out.
export function watchToken(onChange) {
  addEventListener("storage", ({ key }) => {
    if (key && !key.endsWith(TOKEN_KEY)) return;
    token = localStore.get(TOKEN_KEY);
    onChange();
  });
}

export const getAgentPath = (name, suffix = "") => `agents/${encodeURIComponent(name)}${suffix}`;

function throwOfflineError() {
  throw new Error("The server cannot be reached.");
}

// `bodyType` is the Response method that reads the body: "json" or "blob".
export async function requestApi(method, path, body, bodyType = "json") {
  const requestToken = token;
  const response = await fetch(API_URL + path, {
    method,
    headers: {
      authorization: `Bearer ${encodeURI(requestToken)}`,
      "content-type": "application/json",
    },
    body: body && JSON.stringify(body),
  }).catch(throwOfflineError);
  if (response.ok)
    return response.status === 204 ? null : response[bodyType]().catch(throwOfflineError);
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401 && requestToken === token)
    dispatchEvent(new CustomEvent("refused", { detail: error }));
  throw Object.assign(new Error(`The server answered ${response.status}.`), error);
}

// Ignores `not_found`: another tab may have deleted the resource already.
export const deleteResource = (path) =>
  requestApi("DELETE", path).catch((error) => {
    if (error.code !== "not_found") throw error;
  });

// A link cannot send the token, so fetch the file and download it as a blob URL.
export async function downloadFile(path, name) {
  const href = URL.createObjectURL(await requestApi("GET", path, undefined, "blob"));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
