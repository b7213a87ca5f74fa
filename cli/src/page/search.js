// Which functions a query finds.

import { data } from "./model.js";
import { labelOf, withoutBrackets } from "./names.js";

/** By function, the texts that the page shows for it. @type {{label: string, bare: string}[] | undefined} */
let visibleTexts;

/**
 * Marks the functions that `--function` would keep for the query, and those that show it as a part
 * of their label. Double quotes ask only for the first kind, and so does a `*` that finds any.
 * An empty query gives `null`.
 * @param {string} query
 */
export function findFunctions(query) {
  query = query.trim();
  if (query === "") return null;
  const quoted = query.match(/^"(.*)"$/)?.[1];
  const pieces = (quoted ?? query).split(/[*…]/);
  const marked = Uint8Array.from(data.functions, ([name]) => Number(answersTo(name, pieces)));
  if (quoted !== undefined || (query.includes("*") && marked.includes(1))) return marked;
  const part = comparable(query);
  // A narrow box cuts its label with an ellipsis, and shows no package for a pattern to start with.
  const boxPieces = part.split(marked.includes(1) ? "…" : /[*…]/);
  visibleTexts ??= data.functions.map((_, func) => ({
    label: comparable(labelOf(func)),
    bare: comparable(withoutBrackets(labelOf(func))),
  }));
  for (const [func, { label, bare }] of visibleTexts.entries()) {
    if (label.includes(part) || endOfPieces(bare, boxPieces, 0) >= 0) marked[func] = 1;
  }
  return marked;
}

/** A name that is copied from the table can gain a space after its package. @param {string} text */
function comparable(text) {
  return text.toLowerCase().replace(/\s/g, "");
}

/**
 * The rule of `profile/filter.rs`: a name matches whole, with or without its parameters.
 * @param {string} name @param {string[]} pieces The pattern's text between its wildcards.
 */
function answersTo(name, pieces) {
  if (!name.startsWith(pieces[0])) return false;
  const { length } = pieces[0];
  if (pieces.length === 1) return length === name.length || name[length] === "(";
  const matched = endOfPieces(name, pieces.slice(1, -1), length);
  const [rest, last] = [name.slice(matched), pieces[pieces.length - 1]];
  return matched >= 0 && (rest.endsWith(last) || rest.includes(`${last}(`));
}

/**
 * Where the last piece ends, if the text has them all in order from `position` on, or else -1.
 * @param {string} text @param {string[]} pieces @param {number} position
 */
function endOfPieces(text, pieces, position) {
  for (const piece of pieces) {
    const start = text.indexOf(piece, position);
    if (start < 0) return -1;
    position = start + piece.length;
  }
  return position;
}
