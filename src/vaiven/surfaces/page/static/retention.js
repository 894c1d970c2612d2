// Browser storage for unsent files, and the expiry of everything unsent.

import { createId, localStore } from "./dom.js";

const CACHE_NAME = "vaiven";
const RETENTION_MS = 7 * 86400 * 1000;

// The Cache API is missing on plain HTTP, and throws where storage is blocked or full.
async function withCache(action) {
  try {
    return await action(await caches.open(CACHE_NAME));
  } catch {}
}

export const createFileKey = () => `/vaiven-unsent/${createId()}?${Date.now()}`;

export const storeFile = (key, file) => withCache((cache) => cache.put(key, new Response(file)));

export const loadFile = (key) => withCache(async (cache) => (await cache.match(key))?.blob());

export const deleteFile = (key) => withCache((cache) => cache.delete(key));

// Deletes the expired drafts and outboxes whose key starts with `prefix`, and all expired files.
export function deleteExpired(prefix) {
  const cutoff = Date.now() - RETENTION_MS;
  for (const key of localStore.listKeys(prefix))
    if (localStore.get(key)?.savedAt < cutoff) localStore.set(key, null);
  withCache(async (cache) => {
    for (const { url } of await cache.keys()) if (url.split("?")[1] < cutoff) cache.delete(url);
  });
}
