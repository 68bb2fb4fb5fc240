// Resets a frame's storage after its visit. The document stays in the tab until the next one replaces it.

let isStorageReset = false;

// Registered before the page's own listeners, which could otherwise write state for the next page.
for (const type of ['beforeunload', 'visibilitychange', 'pagehide', 'unload']) {
  window.addEventListener(type, (event) => isStorageReset && event.stopImmediatePropagation(), true);
}

/**
 * Restores the login's localStorage entries and databases, given by origin, and deletes the rest.
 * Returns the origin and the login entries that the page had changed.
 */
globalThis.resetStorage = async (logins) => {
  isStorageReset = true;
  window.name = '';
  const { entries = [], databases = [] } = logins[origin] ?? {};
  const changed = [];
  try {
    for (const [key, value] of entries) {
      const current = localStorage.getItem(key);
      if (current !== null && current !== value) changed.push([key, current]);
    }
    sessionStorage.clear();
    localStorage.clear();
    for (const [key, value] of entries) localStorage.setItem(key, value);
    for (const { name } of databases.length ? await indexedDB.databases() : []) {
      if (!databases.includes(name)) indexedDB.deleteDatabase(name);
    }
  } catch {
    return JSON.stringify({ origin: null, changed }); // the frame has no access to storage
  }
  return JSON.stringify({ origin, changed });
};
