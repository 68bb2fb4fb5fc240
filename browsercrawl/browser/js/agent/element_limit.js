// Truncates oversized documents. Millions of elements take minutes to lay out, and then exhaust memory.

const MAX_PARSED_ELEMENTS = 250_000;
let isTruncated = false;
export const isDocumentTruncated = () => isTruncated;

function truncateAt(element) {
  const range = new Range();
  range.selectNodeContents(document.body);
  range.setStartBefore(element);
  range.deleteContents();
}

/** Runs before each layout; a timer would fire too late. */
function enforceElementLimit() {
  const excess = document.body?.getElementsByTagName('*')[MAX_PARSED_ELEMENTS];
  if (excess) {
    isTruncated = true;
    window.stop(); // the proxy still records the rest
    truncateAt(excess); // the parser can add as many again between two frames
  } else if (document.readyState === 'loading') requestAnimationFrame(enforceElementLimit);
}
requestAnimationFrame(enforceElementLimit);
