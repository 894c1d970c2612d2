import { json } from "node:stream/consumers";
import library from "@microsoft/fetch-event-source";

// The library is written for browsers, and touches these even when it is told not to reconnect.
globalThis.window = globalThis;
globalThis.document = { removeEventListener() {} };

const { url, key, bodies } = await json(process.stdin);
const eventsByRequest = [];
for (const body of bodies) {
  const events = [];
  await library.fetchEventSource(url, {
    method: "POST",
    headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    openWhenHidden: true,
    onmessage: (event) => events.push(JSON.parse(event.data)),
    onerror(error) { throw error; },
  });
  eventsByRequest.push(events);
}
console.log(JSON.stringify(eventsByRequest));
