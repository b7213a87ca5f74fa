// Lets a step of the work be skipped while its inputs stay the same.

/**
 * Runs `work` only when an argument differs from the last call's.
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} work
 * @returns {(...inputs: Inputs) => Result}
 */
export function memo(work) {
  /** @type {{inputs: Inputs, result: Result} | undefined} */
  let last;
  return (...inputs) => {
    if (!last?.inputs.every((input, index) => input === inputs[index])) {
      last = { inputs, result: work(...inputs) };
    }
    return last.result;
  };
}
