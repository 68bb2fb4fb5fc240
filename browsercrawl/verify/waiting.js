// The viewer's frame may load before its service worker is active, and retries only briefly.
navigator.serviceWorker.ready.then(() => location.reload());
