// Views describe elements with `h`, and `patch` makes the document match. Text only ever becomes a
// text node or an attribute's value: nothing on this page parses markup.

/**
 * Attributes, but for: `key`, which keeps an element among siblings that come and go; `on…`, a
 * handler; `.name`, a property; `mount`, called once with the element; and `around`, which is given
 * the element and the function that updates its children.
 * @typedef {Record<string, any>} Props
 */
/** @typedef {{ tag: string, props: Props, children: Child[] }} View */
/** @typedef {View | string | number | false | null | undefined | ChildList} Child */
/** @typedef {{ length: number, [index: number]: Child }} ChildList */

const SVG = "http://www.w3.org/2000/svg";
const NO_ATTRIBUTES = new Set(["key", "mount", "around"]);

/** What each node was last made from. @type {WeakMap<Node, { slot: string, view?: View | string }>} */
const made = new WeakMap();

/**
 * @param {string} name A tag, with any classes after dots.
 * @param {Props | null} [props]
 * @param {...Child} children
 * @returns {View}
 */
export function h(name, props, ...children) {
  const [tag, ...classes] = name.split(".");
  if (props?.class) classes.push(props.class);
  return { tag, props: { ...props, class: classes.join(" ") || null }, children };
}

/**
 * A child with no key is known by its position, in which absent children count too.
 * @param {Child[]} children
 * @param {string} path
 * @param {Map<string, View | string>} slots
 */
function arrange(children, path = "", slots = new Map()) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) arrange(child, `${path}${index}.`, slots);
    else if (typeof child === "number" || (typeof child === "string" && child)) slots.set(path + index, String(child));
    else if (child && typeof child === "object" && "tag" in child) {
      slots.set(`${path}${child.props.key ?? index} ${child.tag}`, child);
    }
  });
  return slots;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const wanted = arrange(children);
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const slot = made.get(node)?.slot;
    if (slot !== undefined && wanted.has(slot)) kept.set(slot, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [slot, view] of wanted) {
    const node = kept.get(slot) ?? create(parent, view);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    const old = made.get(node)?.view;
    made.set(node, { slot, view });
    if (old === view) continue;
    if (typeof view === "string") node.nodeValue = view;
    else update(/** @type {Element} */ (node), view, /** @type {View | undefined} */ (old));
  }
}

/**
 * @param {Element} parent
 * @param {View | string} view
 */
function create(parent, view) {
  if (typeof view === "string") return document.createTextNode("");
  const isDrawing = view.tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

/**
 * @param {Element} element
 * @param {View} view
 * @param {View} [old]
 */
function update(element, { props, children }, old) {
  const properties = [];
  for (const name of Object.keys({ ...old?.props, ...props })) {
    const value = props[name];
    if (name.startsWith(".")) properties.push(name.slice(1));
    else if (value === old?.props[name] || NO_ATTRIBUTES.has(name)) continue;
    else if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  const fill = () => patch(element, children);
  if (props.around) props.around(element, fill);
  else fill();
  // After the children, since a select takes only a value that one of its options has.
  for (const name of properties) {
    if (Reflect.get(element, name) !== props[`.${name}`]) Reflect.set(element, name, props[`.${name}`]);
  }
  if (!old) props.mount?.(element);
}
