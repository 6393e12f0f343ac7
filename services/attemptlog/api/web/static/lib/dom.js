// Views describe what they show with h(), and render() changes only what differs, so that an update leaves focus,
// selection and scroll position alone. Strings always become text nodes: nothing here parses markup.

const drawn = new WeakMap();

// Attributes, and also: key, on<event> handlers, checked, and vars (CSS custom properties).
// The `value` of a field is set only when it changes, so that typing is left alone.
export function h(selector, props, ...children) {
  if (props?.constructor !== Object || "tag" in props) return h(selector, {}, props, ...children);
  const [tag, ...classes] = selector.split(".");
  return { tag, props: { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null }, children };
}

// A child is an h(), a string, a number, a list of children, nothing, or a DOM node that its owner keeps up to date.
export function render(parent, ...children) {
  const before = drawn.get(parent)?.nodes ?? new Map();
  const nodes = new Map([...keyed(children, "")].map(([key, child]) => [key, update(before.get(key), child)]));
  const kept = new Set(nodes.values());
  for (const node of before.values()) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, { ...drawn.get(parent), nodes });
}

function* keyed(children, path) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}.`);
    else if (child instanceof Node) yield [child, child];
    else if (child?.tag) yield [`${child.tag} ${path} ${child.props.key ?? index}`, child];
    else if (child || child === 0) yield [`${path}${index}`, String(child)];
  }
}

function update(node, child) {
  if (child instanceof Node) return child;
  if (typeof child === "string") {
    if (!node) return document.createTextNode(child);
    if (node.data !== child) node.data = child;
    return node;
  }
  const element = node ?? document.createElement(child.tag);
  const old = drawn.get(element)?.props ?? {};
  for (const name of Object.keys({ ...old, ...child.props })) setProp(element, name, child.props[name], old[name]);
  drawn.set(element, { ...drawn.get(element), props: child.props });
  render(element, ...child.children);
  if (child.props.value !== old.value && element.matches("input, select")) element.value = child.props.value ?? "";
  return element;
}

function setProp(element, name, value, old) {
  if (name.startsWith("on") || name === "checked") element[name] = value ?? null;
  else if (name === "key" || value === old) return;
  else if (name === "vars") for (const [key, it] of Object.entries(value ?? {})) element.style.setProperty(`--${key}`, it);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

export function hasSelection(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(element, true);
}
