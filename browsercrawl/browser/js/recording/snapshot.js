// Reads a page that a person is using, without changing it.
export function readDocument() {
  return {
    timeOrigin: performance.timeOrigin,
    // Unlike `location`, it is unaffected by pushState.
    url: performance.getEntriesByType('navigation')[0]?.name ?? '',
    title: document.title,
    text: document.body?.innerText ?? '',
    dom: document.documentElement?.outerHTML ?? '',
  };
}
