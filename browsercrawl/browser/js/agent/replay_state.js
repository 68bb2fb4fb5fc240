// What a replay needs besides the responses: the page's storage, and a DOM that renders without scripts.

import { getShadowRoots } from './dom.js';

const MAX_ENTRY_LENGTH = 16_000;
const MAX_ENTRIES = 500;
const MAX_CANVAS_PIXELS = 8_000_000; // of all canvases together
const MAX_ELEMENTS = 100_000;

/** The entries of localStorage and sessionStorage. */
export function readStorage() {
  const listEntries = (storage) =>
    Array.from({ length: Math.min(storage.length, MAX_ENTRIES) }, (_, index) => storage.key(index))
      .map((key) => [key, storage.getItem(key)])
      .filter(([key, value]) => key.length + value.length <= MAX_ENTRY_LENGTH);
  try {
    return { local: listEntries(localStorage), session: listEntries(sessionStorage) };
  } catch {
    return {}; // a sandboxed document has no access to storage
  }
}

// CSS-in-JS libraries insert their rules into empty style elements.
const hasInsertedRules = (node) =>
  node instanceof HTMLStyleElement && !node.textContent.trim() && node.sheet?.cssRules.length > 0;

const serializeSheet = (sheet) =>
  Array.from(sheet.cssRules, (rule) => rule.cssText)
    .join('\n')
    .replaceAll('</', '<\\/');

/** The document with its constructed styles and canvas contents as markup. Empty if it has neither. */
export function serializeSnapshot() {
  const shadowRoots = new Map(getShadowRoots().map((root) => [root.host, root]));
  const isNeeded = [document, ...shadowRoots.values()].some(
    (root) =>
      root.adoptedStyleSheets.length ||
      root.querySelector('canvas') ||
      [...root.querySelectorAll('style')].some(hasInsertedRules),
  );
  if (!isNeeded || document.getElementsByTagName('*').length > MAX_ELEMENTS) return '';

  const inert = document.implementation.createHTMLDocument(); // loads no image, and runs no constructor
  let remainingPixels = MAX_CANVAS_PIXELS;

  const copyAdoptedSheets = (root) =>
    root.adoptedStyleSheets.map((sheet) =>
      Object.assign(inert.createElement('style'), { textContent: serializeSheet(sheet) }),
    );

  function copyChildren(source, target) {
    // A form's fields can shadow `childNodes` and `append`.
    for (const child of Reflect.get(Node.prototype, 'childNodes', source)) {
      // The text of a `noscript` element would be escaped in the inert document.
      if (child.nodeName !== 'SCRIPT' && child.nodeName !== 'NOSCRIPT') {
        Node.prototype.appendChild.call(target, copyNode(child));
      }
    }
  }

  function copyCanvas(canvas, copy) {
    if (canvas.width * canvas.height > remainingPixels) return;
    remainingPixels -= canvas.width * canvas.height;
    copy.style.backgroundImage = `url(${canvas.toDataURL('image/webp')})`;
    copy.style.backgroundSize = '100% 100%';
  }

  function copyNode(node) {
    const copy = inert.importNode(node, node instanceof HTMLTemplateElement);
    if (shadowRoots.has(node)) {
      const root = shadowRoots.get(node);
      const template = copy.appendChild(inert.createElement('template'));
      template.setAttribute('shadowrootmode', root.mode);
      copyChildren(root, template.content);
      template.content.append(...copyAdoptedSheets(root));
    }
    copyChildren(node, copy);
    if (hasInsertedRules(node)) copy.textContent = serializeSheet(node.sheet);
    try {
      if (node instanceof HTMLCanvasElement) copyCanvas(node, copy);
    } catch {
      // An image from another origin has tainted the canvas.
    }
    return copy;
  }

  try {
    const root = copyNode(document.documentElement);
    (root.querySelector('body') ?? root).append(...copyAdoptedSheets(document));
    return (document.doctype ? new XMLSerializer().serializeToString(document.doctype) : '') + root.outerHTML;
  } catch {
    return ''; // the tree is too deep for the call stack
  }
}
