/** The text under `root`, including hidden text and shadow roots. */
export function readText(root = document) {
  const parts = [root.body?.innerText];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    if (node.shadowRoot) parts.push(readText(node.shadowRoot));
    if (node.nodeType === Node.TEXT_NODE && !node.parentElement?.matches('script, style')) parts.push(node.data);
  }
  return parts.join('\n');
}
