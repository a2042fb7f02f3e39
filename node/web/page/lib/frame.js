// The page is one function of its state, run again whenever that changes. What a view keeps between
// runs lives for as long as each run asks for it.

/** @type {Map<string, any>} */
let kept = new Map();
/** @type {Map<string, any>} */
let earlier = new Map();
let draw = () => {};
let isDue = false;

/** @param {() => void} page */
export function start(page) {
  draw = page;
  run();
}

function run() {
  isDue = false;
  [earlier, kept] = [kept, new Map()];
  draw();
  for (const [key, value] of earlier) if (!kept.has(key)) value.dispose?.();
}

/** Draws again soon. A hidden tab gets no frames, and its title must still follow the cards. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  const once = () => {
    cancelAnimationFrame(frame);
    clearTimeout(timer);
    run();
  };
  const frame = requestAnimationFrame(once);
  const timer = setTimeout(once, 100);
}

/**
 * The value kept under `key`. Its `dispose` is called after the first run that does not ask for it.
 * @template {object} T
 * @param {string} key
 * @param {() => T} create
 * @returns {T}
 */
export function keep(key, create) {
  if (!kept.has(key)) kept.set(key, earlier.get(key) ?? create());
  return kept.get(key);
}

/**
 * Builds again only when one of `inputs` has changed. `build` must not call {@link keep}.
 * @template T
 * @param {string} key
 * @param {unknown[]} inputs
 * @param {() => T} build
 * @returns {T}
 */
export function memo(key, inputs, build) {
  const last = keep(key, () => ({ inputs, result: build() }));
  if (inputs.some((input, at) => input !== last.inputs[at])) Object.assign(last, { inputs, result: build() });
  return last.result;
}
