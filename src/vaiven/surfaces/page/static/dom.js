// DOM and storage helpers. Text is always inserted as text nodes, so it is never parsed as HTML.

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key === "role" || key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  setChildren(element, ...children);
  return element;
}

export const setChildren = (element, ...children) =>
  element.replaceChildren(...children.filter(Boolean));

const ICON_PATHS = {
  attach:
    "M19 11.5l-7 7a4.6 4.6 0 0 1-6.5-6.5l7.5-7.5a3 3 0 0 1 4.3 4.3l-7.4 7.4a1.4 1.4 0 0 1-2-2L14.5 7.6",
  audio: "M4 10v4M8 7v10M12 4v16M16 8v8M20 11v2",
  chat: "M12 4c5 0 8.5 3.2 8.5 7.5S17 19 12 19c-1 0-2-.1-2.9-.4L4.5 20l1.1-3.4a7 7 0 0 1-2.1-5.1C3.5 7.2 7 4 12 4z",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M11 9h7a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2v-7a2 2 0 0 1 2-2zM5 15a2 2 0 0 1-1-2V6a2 2 0 0 1 2-2h7a2 2 0 0 1 2 1",
  done: "M5 12.5l4.5 4.5L19 7.5",
  down: "M6 9.5l6 6 6-6",
  ellipsis: "M5 12h1M11.5 12h1M18 12h1",
  file: "M13 3H8a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h9a2 2 0 0 0 2-2V9zM13 3v6h6",
  menu: "M4 8h16M4 16h10",
  mic: "M12 3a3 3 0 0 1 3 3v5a3 3 0 0 1-6 0V6a3 3 0 0 1 3-3zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
  muted: "M4 9.5v5h3l5 4v-13l-5 4zM16 9.5l5 5M21 9.5l-5 5",
  plus: "M12 5v14M5 12h14",
  running: "M12 4a8 8 0 1 1-8 8",
  send: "M12 19V5M6 11l6-6 6 6",
  sound: "M4 9.5v5h3l5 4v-13l-5 4zM15.5 9a4 4 0 0 1 0 6M18.5 6a8 8 0 0 1 0 12",
  stop: "M7 7h10v10H7z",
  thumb:
    "M8 11v9H4v-9zM8 11l4-7c2 0 2.5 1.5 2 3.5L13.5 10H18a2 2 0 0 1 2 2.4l-1.2 6A2 2 0 0 1 17 20H8",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  warning: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 8v5M12 16.2v.1",
};

export function createIcon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add(`i-${name}`);
  path.setAttribute("d", ICON_PATHS[name]);
  svg.append(path);
  return svg;
}

export function setButtonIcon(button, iconName, label) {
  button.title = label;
  button.setAttribute("aria-label", label);
  setChildren(button, createIcon(iconName));
  return button;
}

export const createIconButton = (iconName, label, onclick, classes = "") =>
  setButtonIcon(h(`button.icon${classes}`, { type: "button", onclick }), iconName, label);

export const createTextButton = (label, onclick) =>
  h("button.text", { type: "button", onclick }, label);

// Storage throws if it is blocked or full. The chat then works without persistence.
function wrapStorage(storageName) {
  return {
    get(key) {
      try {
        return JSON.parse(window[storageName].getItem(`vaiven ${key}`));
      } catch {
        return null;
      }
    },
    set(key, value) {
      try {
        if (value === null) window[storageName].removeItem(`vaiven ${key}`);
        else window[storageName].setItem(`vaiven ${key}`, JSON.stringify(value));
      } catch {}
    },
    listKeys(prefix) {
      try {
        const keys = Object.keys(window[storageName]).filter((key) =>
          key.startsWith(`vaiven ${prefix}`),
        );
        return keys.map((key) => key.slice("vaiven ".length)).sort();
      } catch {
        return [];
      }
    },
  };
}

export const localStore = wrapStorage("localStorage");
export const sessionStore = wrapStorage("sessionStorage");

// `crypto.randomUUID` and the clipboard API are missing on plain HTTP.
export const createId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (value) => value.toString(36)).join("");

export async function copyText(text, anchor) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    const field = h("textarea.unseen", { value: text, readOnly: true });
    anchor.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
    anchor.focus();
  }
}

// Resolves after `seconds`, or earlier on the `online` event.
export function sleep(seconds) {
  return new Promise((resolve) => {
    const finish = () => {
      removeEventListener("online", finish);
      resolve();
    };
    addEventListener("online", finish);
    setTimeout(finish, seconds * 1000);
  });
}

export const sleepWithBackoff = (failureCount) =>
  sleep(Math.min(2 ** failureCount / 2, 10) * (0.5 + Math.random()));

export const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

export function setAccent(element, accent) {
  const [r, g, b] = accent.match(/\w\w/g).map((hex) => ((parseInt(hex, 16) + 14) / 269) ** 2.4);
  const isLight = 0.2126 * r + 0.7152 * g + 0.0722 * b > 0.18;
  element.style.setProperty("--accent", accent);
  element.style.setProperty("--on-accent", isLight ? "#000" : "#fff");
}

// Fixed positions refer to the layout viewport. That is larger than the screen when a phone shows
// a page that is too wide, and when iOS lays its keyboard over the page.
export function trackVisualViewport(element, signal) {
  const update = () => {
    const { width, height, offsetLeft, offsetTop, scale } = visualViewport;
    // A user who zooms in expects to pan over the chat too.
    if (scale > 1.01) return;
    const isClipped = innerHeight - height > 1;
    for (const [name, pixels] of Object.entries({
      width,
      height,
      left: offsetLeft,
      top: offsetTop,
    }))
      element.style.setProperty(`--visible-${name}`, isClipped ? `${pixels}px` : "");
  };
  for (const type of ["resize", "scroll"])
    visualViewport.addEventListener(type, update, { signal });
  addEventListener("resize", update, { signal });
  update();
}
