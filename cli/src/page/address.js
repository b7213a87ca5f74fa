// A view as the fragment of the page's address. The fragment ends with the data's fingerprint, so
// one that was cut short, or that is from another profile, is refused.

import { clocks, data, fingerprint, nodeCount, threads } from "./model.js";
import { parseSeconds, seconds } from "./text.js";

/**
 * @import { View } from "./view.js"
 * @typedef {{write: (value: any) => string, read: (text: string) => unknown}} Field `read` throws
 * on text that names nothing in this page.
 */

/** @type {View} */
export const WHOLE_VIEW = {
  clock: 0,
  from: null,
  to: null,
  threads: [],
  label: "",
  states: [],
  before: false,
  inverted: false,
  zoom: 0,
  invertedZoom: [],
  search: "",
  func: null,
  match: 0,
  sort: 0,
  reversed: false,
};

/** @template Value @param {Value} value @param {boolean} isValid */
function checked(value, isValid) {
  if (!isValid) throw new RangeError("not in this profile");
  return value;
}

/** @param {number} limit @returns {Field} */
function numberBelow(limit) {
  return {
    write: String,
    read: (text) => checked(Number(text), /^\d+$/.test(text) && Number(text) < limit),
  };
}

/** @param {(details: import("./model.js").Details) => string[]} textsOf @returns {Field} */
function textInDetails(textsOf) {
  /** @param {string} text */
  const isKnown = (text) =>
    clocks.some((clock) => clock.details.some((details) => textsOf(details).includes(text)));
  return { write: String, read: (text) => checked(text, isKnown(text)) };
}

/** @param {Field} item @param {string} separator @returns {Field} */
function listOf(item, separator) {
  return {
    write: (items) => items.map(item.write).join(separator),
    read: (text) => text.split(separator).map(item.read),
  };
}

/** @type {Field} */
const TIME_FIELD = {
  write: seconds,
  read: (text) =>
    checked(parseSeconds(text), clocks.length > 0 && Number.isFinite(parseSeconds(text))),
};
/** @type {Field} */
const FLAG_FIELD = {
  write: (isSet) => String(Number(isSet)),
  read: (text) => checked(true, text === "1"),
};

/** @type {Record<keyof View, Field>} */
const FIELDS = {
  clock: numberBelow(clocks.length),
  from: TIME_FIELD,
  to: TIME_FIELD,
  threads: listOf(numberBelow(threads.length), "."),
  label: textInDetails(({ labels }) => labels),
  states: listOf(
    textInDetails(({ state, description }) => [state, description]),
    "|",
  ),
  before: FLAG_FIELD,
  inverted: FLAG_FIELD,
  zoom: numberBelow(nodeCount),
  invertedZoom: listOf(numberBelow(data.functions.length), "."),
  search: { write: String, read: String },
  func: numberBelow(data.functions.length),
  match: numberBelow(Infinity),
  sort: numberBelow(Infinity),
  reversed: FLAG_FIELD,
};
const FIELD_NAMES = /** @type {(keyof View)[]} */ (Object.keys(FIELDS));

/** It is empty for the whole profile. @param {View} view */
export function fragmentOf(view) {
  const pairs = FIELD_NAMES.flatMap((name) => {
    const text = FIELDS[name].write(view[name]);
    const isDefault = text === FIELDS[name].write(WHOLE_VIEW[name]);
    return isDefault ? [] : `${name}=${encodeURIComponent(text.toWellFormed())}`;
  });
  return pairs.length === 0 ? "" : [...pairs, `id=${fingerprint}`].join("&");
}

/** @param {string} fragment @returns {View | null} */
export function parseFragment(fragment) {
  if (fragment === "") return WHOLE_VIEW;
  const pairs = fragment.split("&");
  if (pairs.pop() !== `id=${fingerprint}`) return null;
  const view = { ...WHOLE_VIEW };
  try {
    for (const pair of pairs) {
      const name = FIELD_NAMES.find((name) => pair.startsWith(`${name}=`));
      if (!name) return null;
      const text = decodeURIComponent(pair.slice(name.length + 1));
      Object.assign(view, { [name]: FIELDS[name].read(text) });
    }
  } catch {
    return null;
  }
  return (view.from ?? 0) < (view.to ?? Infinity) ? view : null;
}
