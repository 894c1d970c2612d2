// Finds a search phrase in rendered text, as the server does: ignoring case, accents and spacing.

import { h } from "../../page/static/dom.js";

const foldCharacter = (character) =>
  character
    .toUpperCase()
    .toLowerCase()
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/\s/, "");

// `offsets` maps each index of `folded` to the index in `text` of the character that produced it.
function foldText(text) {
  const offsets = [];
  let folded = "";
  let offset = 0;
  for (const character of text) {
    folded += foldCharacter(character);
    while (offsets.length < folded.length) offsets.push(offset);
    offset += character.length;
  }
  return { folded, offsets };
}

// Wraps the first match of `phrase` in a <mark> and returns it, or returns undefined.
export function markFirstMatch(element, phrase) {
  const foldedPhrase = foldText(phrase).folded;
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (foldedPhrase && walker.nextNode()) {
    const node = walker.currentNode;
    const { folded, offsets } = foldText(node.data);
    const index = folded.indexOf(foldedPhrase);
    if (index < 0) continue;
    const lastOffset = offsets[index + foldedPhrase.length - 1];
    const [lastCharacter] = node.data.slice(lastOffset).match(/^.\p{M}*/su);
    const [range, mark] = [new Range(), h("mark")];
    range.setStart(node, offsets[index]);
    range.setEnd(node, lastOffset + lastCharacter.length);
    range.surroundContents(mark);
    return mark;
  }
}
