// A function's name, and its shorter forms for where there is little room.

import { element } from "./dom.js";
import { data } from "./model.js";

/** Names such as `libc.so.6+0x271d0` and `parse.constprop.0`, whose dots part no scopes. */
const DOTS_ARE_NOT_SCOPES = /^[^(]*([ :]|\+0x)|\.(cold|\d+)$|^\[/;

/** @param {number} func */
export function nameOf(func) {
  return func < 0 ? "all" : data.functions[func][0];
}

/** The name as tables show it. @param {number} func */
export function labelOf(func) {
  return data.labels[func] ?? nameOf(func);
}

/** A label without its parameters and template arguments. @param {string} label */
export function withoutBrackets(label) {
  if (!/[(<[]/.test(label)) return label;
  let bare = label.replace(/(?<=.)\([^()]*\)( const)?$|\[abi:\w+\]/g, "");
  for (let depth = 0; depth < 4; depth++) bare = bare.replace(/(?<=\w)<[^<>]*>/g, "");
  return bare;
}

/** Where each of a label's packages, namespaces, classes and its method begin. @param {string} label */
function scopeStarts(label) {
  const hasDottedScopes = !DOTS_ARE_NOT_SCOPES.test(label);
  const starts = [0];
  let depth = 0;
  for (const { 0: token, index } of label.matchAll(/->|::|[<>(){}.]/g)) {
    if ("<({".includes(token)) depth++;
    else if (">)}".includes(token)) depth--;
    else if (depth === 0 && (token === "::" || (token === "." && hasDottedScopes))) {
      starts.push(index + token.length);
    }
  }
  return starts;
}

/**
 * A label that is too long loses its brackets, then its packages. The last form is `owner` and `method`.
 * @param {string} label
 */
export function shorterForms(label) {
  const bare = withoutBrackets(label);
  const starts = scopeStarts(bare);
  const [owner, method] = [
    bare.slice(starts.at(-2) ?? 0, starts.at(-1)),
    bare.slice(starts.at(-1)),
  ];
  return { forms: [label, bare, owner + method], owner, method };
}

/** A label whose packages give way first, so that class and method stay. @param {number} func */
export function nameElement(func) {
  const label = labelOf(func);
  const classStart = scopeStarts(label).at(-2) ?? 0;
  const name = element("span", "", "name");
  name.title = nameOf(func);
  if (classStart > 0) name.append(element("span", label.slice(0, classStart), "package"));
  name.append(element("span", label.slice(classStart)));
  return name;
}
