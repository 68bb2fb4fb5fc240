// The API client, the buttons that call the API, and the periodic refresh of [data-live] elements.

const REFRESH_INTERVAL_MS = 1500;
const UNREACHABLE_MESSAGE = 'Cannot connect to the console. Running jobs are not affected.';
const notice = document.getElementById('notice');
let latestRefreshId = 0;

export class ApiError extends Error {
  constructor(problems) {
    super(problems.map((problem) => problem.message).join(' '));
    this.problems = problems;
  }
}

export async function sendRequest(method, url, body) {
  const options = { method, headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => {
    throw new ApiError([{ message: UNREACHABLE_MESSAGE }]);
  });
  const isJson = response.status !== 204 && response.headers.get('Content-Type')?.includes('json');
  const result = await (isJson ? response.json() : response.text());
  if (response.status === 401)
    throw new ApiError([{ message: 'You are signed out. Sign in again in another tab.' }]);
  if (!response.ok) throw new ApiError(result.problems ?? [{ message: result }]);
  return result;
}

export const parseHtml = (html) => new DOMParser().parseFromString(html, 'text/html');

export function showNotice(message) {
  notice.textContent = message;
}

/** Updates `oldNode` in place to equal `newNode`, which preserves focus, scroll position and loaded images. */
function patchNode(oldNode, newNode) {
  if (oldNode.isEqualNode(newNode)) return;
  const isSameElement =
    oldNode.nodeType === Node.ELEMENT_NODE &&
    oldNode.nodeName === newNode.nodeName &&
    oldNode.id === newNode.id;
  if (!isSameElement) {
    oldNode.replaceWith(newNode);
    return;
  }
  if (oldNode.hasAttribute('data-preserve')) return; // the user may be typing in it
  for (const name of oldNode.getAttributeNames()) {
    if (!newNode.hasAttribute(name)) oldNode.removeAttribute(name);
  }
  for (const { name, value } of newNode.attributes) {
    if (oldNode.getAttribute(name) !== value) oldNode.setAttribute(name, value);
  }
  const [oldChildren, newChildren] = [[...oldNode.childNodes], [...newNode.childNodes]];
  for (const [index, child] of newChildren.entries()) {
    if (oldChildren[index]) patchNode(oldChildren[index], child);
    else oldNode.append(child);
  }
  for (const child of oldChildren.slice(newChildren.length)) child.remove();
}

async function refreshLiveElements() {
  const refreshId = ++latestRefreshId;
  const page = parseHtml(await sendRequest('GET', document.querySelector('main').dataset.refreshFrom));
  if (refreshId !== latestRefreshId) return;
  const focusedId = document.activeElement.id;
  for (const element of document.querySelectorAll('[data-live]'))
    patchNode(element, page.getElementById(element.id) ?? element);
  document.getElementById(focusedId)?.focus({ preventScroll: true });
}

async function refreshPeriodically(previousError) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_INTERVAL_MS));
  const errorMessage = document.hidden
    ? previousError
    : await refreshLiveElements().catch((error) => error.message);
  if (errorMessage !== previousError) showNotice(errorMessage ?? '');
  refreshPeriodically(errorMessage);
}

document.addEventListener('click', async ({ target }) => {
  showNotice('');
  const button = target.closest('button[data-url]');
  if (!button || button.ariaBusy || button.ariaDisabled) return;
  const { method, url, body, redirect, confirm: question } = button.dataset;
  if (question && !confirm(question)) return;
  button.ariaBusy = 'true';
  try {
    const result = await sendRequest(method, url, body && JSON.parse(body));
    const nextUrl = result?.url ?? redirect;
    if (nextUrl) location.assign(nextUrl);
    else await refreshLiveElements();
  } catch (error) {
    showNotice(error.message);
  }
  button.ariaBusy = null;
});

document.addEventListener('submit', async (event) => {
  const form = event.target;
  if (!form.dataset.put) return;
  event.preventDefault();
  try {
    await sendRequest('PUT', form.dataset.put, Object.fromEntries(new FormData(form)));
    await refreshLiveElements();
  } catch (error) {
    showNotice(error.message);
  }
});

refreshPeriodically();
