// @ts-check
// Changes the page into a fresh copy of it in place, so that focus, selection and scroll stay.

/** Attributes that are the reader's doing, and not the server's. */
const READERS_ATTRIBUTES = new Set(["open", "data-copied"]);

/**
 * @param {Node} node
 * @returns {string} what a node is known by among its siblings. Those of one name pair up in order.
 */
function nameOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id || (node.getAttribute("data-key") ?? node.classList[0] ?? "")}`;
}

/**
 * The nodes that hold the reader's focus and the ends of a selection. To read a selection lays the page out, so a morph does that once.
 * @typedef {(Node | null)[]} Held
 */

/**
 * @param {Node} node
 * @param {Held} held
 * @returns {boolean} whether the reader has the focus or a selection in it
 */
function inUse(node, held) {
  return held.some((other) => node.contains(other));
}

/**
 * Replaces a text, and keeps a selection in it on the same words.
 * @param {Text} node
 * @param {string} text
 * @param {Held} held
 * @returns {void}
 */
function setText(node, text, held) {
  const old = node.data;
  const selection = inUse(node, held) ? getSelection() : null;
  if (selection === null || !selection.anchorNode || !selection.focusNode) {
    node.data = text;
    return;
  }
  /** @type {(end: Node, offset: number) => [Node, number]} */
  const follow = (end, offset) => {
    if (end !== node) return [end, offset];
    if (offset === old.length) return [end, text.length];
    const before = old.slice(0, offset).split(" ");
    const words = text.split(" ").slice(0, before.length);
    const last = before.length - 1;
    if (words.length > last && before[last] !== old.split(" ")[last]) words[last] = words[last].slice(0, before[last].length);
    return [end, words.join(" ").length];
  };
  const anchor = follow(selection.anchorNode, selection.anchorOffset);
  const focus = follow(selection.focusNode, selection.focusOffset);
  node.data = text;
  selection.setBaseAndExtent(...anchor, ...focus);
}

/**
 * @param {Element} element
 * @param {Element} fresh
 * @returns {void}
 */
function setAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_ATTRIBUTES.has(name) || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

/**
 * @param {Element} element
 * @param {Element} fresh
 * @param {Held} held
 * @returns {Node[]} the children that element is to have: its own, brought up to date, where fresh has their like
 */
function pairChildren(element, fresh, held) {
  const present = [...element.childNodes];
  const unpaired = Map.groupBy(present, nameOf);
  const wanted = [...fresh.childNodes].map((next) => {
    const match = unpaired.get(nameOf(next))?.shift();
    if (match === undefined) return next;
    update(match, next, held);
    return match;
  });
  // What a script added stays, and so does a request's row that is in use after it has left its list.
  for (const node of [...unpaired.values()].flat()) {
    if (node instanceof Element && node.hasAttribute("data-own")) wanted.push(node);
    if (node instanceof Element && node.hasAttribute("data-keep") && inUse(node, held)) wanted.splice(present.indexOf(node), 0, node);
  }
  return wanted;
}

/**
 * @param {Node} node
 * @param {Node} fresh has the same name. Its children may be taken from it.
 * @returns {void}
 */
export function morph(node, fresh) {
  const selection = getSelection();
  const ends = selection === null || selection.isCollapsed ? [] : [selection.anchorNode, selection.focusNode];
  update(node, fresh, [document.activeElement, ...ends]);
}

/**
 * @param {Node} node
 * @param {Node} fresh
 * @param {Held} held
 * @returns {void}
 */
function update(node, fresh, held) {
  if (node.isEqualNode(fresh)) return;
  if (node instanceof Text) setText(node, fresh.nodeValue ?? "", held);
  if (!(node instanceof Element && fresh instanceof Element)) return;
  setAttributes(node, fresh);
  const wanted = pairChildren(node, fresh, held);
  const staying = new Set(wanted);
  for (const child of [...node.childNodes]) {
    if (!staying.has(child)) child.remove();
  }
  // A node loses focus and selection when it moves, so the others move around one that is in use.
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next || (child.parentNode === node && inUse(child, held))) next = child.nextSibling;
    else node.insertBefore(child, next);
  }
}
