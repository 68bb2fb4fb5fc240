// The report's page grid. Cards are created in batches, and crawled text is never inserted as HTML.
'use strict';

const BATCH_SIZE = 24;
const FILTERS = {
  All: (page) => !page.redirect,
  Complete: (page) => page.outcome === 'complete' && !page.redirect,
  Partial: (page) => page.outcome === 'partial',
  Blocked: (page) => page.outcome === 'blocked',
  Failed: (page) => page.outcome === 'failed',
  'Error pages': (page) => page.status >= 400,
  'Replay failed': (page) => page.replay === 'bad',
  Redirects: (page) => page.redirect,
};

const getElement = (id) => document.getElementById(id);
const pages = JSON.parse(getElement('rows').textContent);
const view = { filter: FILTERS.All, matches: [] };

function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const createBadge = (status, label = status) =>
  createElement('span', { className: `badge ${status}` }, label);

function createBadges(page) {
  return [
    page.redirect ? createBadge('plain', 'redirect') : createBadge(page.outcome),
    page.status >= 400 && createBadge('plain', `HTTP ${page.status}`),
    page.replay === 'bad' && createBadge('bad', 'replay failed'),
  ].filter(Boolean);
}

// Shows the first source that loads. Outside its crawl directory, a report has only its embedded images.
function showThumbnail(frame, page, [source, ...others]) {
  if (!source) {
    frame.replaceChildren(createElement('span', {}, page.reason ?? page.type ?? 'no screenshot'));
    return;
  }
  const image = createElement('img', { alt: '', loading: 'lazy', src: source });
  image.onerror = () => image.isConnected && showThumbnail(frame, page, others);
  frame.replaceChildren(image);
}

function decodeUrl(url) {
  try {
    return decodeURI(url);
  } catch {
    return url;
  }
}

function createCard(page) {
  const node = getElement('card').content.cloneNode(true);
  const address = page.url.replace(/^https?:\/\//, '');
  showThumbnail(node.querySelector('.thumbnail'), page, [page.thumbnail]);
  node.querySelector('.title').textContent = page.title ?? address.split('/').findLast(Boolean);
  node.querySelector('.address bdi').textContent = address;
  node.querySelector('.badges').append(...createBadges(page));
  node.querySelector('button').onclick = () => showDetails(page);
  return node;
}

function showDetails(page) {
  const dialog = getElement('details');
  const createList = (lines) =>
    lines && createElement('ul', {}, ...lines.map((line) => createElement('li', {}, line)));
  const createCode = (url) => url && createElement('code', {}, url);
  const files = Object.entries({ Screenshot: page.screenshot, Text: page.text, PDF: page.pdf })
    .filter(([, href]) => href)
    .map(([name, href]) => createElement('a', { href }, name));
  const properties = {
    URL: createCode(page.url),
    Captured: page.ts.replace('T', ' ').replace(/(\.\d+)?Z/, ' UTC'),
    Outcome: createElement('span', { className: 'badges' }, ...createBadges(page)),
    Reason: page.reason,
    Response: page.status && [`HTTP ${page.status}`, page.type].filter(Boolean).join(', '),
    'Redirects to': createCode(page.redirect),
    'Found on': createCode(page.via),
    Notes: createList(page.notes),
    'Controls not explored': createList(page.unexplored),
    Replay: page.replay && [page.replay, page.replayReason].filter(Boolean).join(': '),
    Missing: createList(page.missing),
    Files: files.length > 0 && createElement('span', { className: 'badges' }, ...files),
  };
  const rows = Object.entries(properties).filter(([, value]) => value);
  getElement('details-title').textContent = page.title ?? 'No title';
  dialog
    .querySelector('dl')
    .replaceChildren(
      ...rows.flatMap(([name, value]) => [createElement('dt', {}, name), createElement('dd', {}, value)]),
    );
  dialog.querySelector('.thumbnail').hidden = !page.thumbnail;
  showThumbnail(dialog.querySelector('.thumbnail'), page, [page.screenshot, page.thumbnail]);
  dialog.showModal();
}

function showMore() {
  const grid = getElement('page-grid');
  const shownCount = grid.childElementCount;
  const batchSize = Math.max(BATCH_SIZE, Math.min(shownCount, 10 * BATCH_SIZE));
  grid.append(...view.matches.slice(shownCount, shownCount + batchSize).map(createCard));
  const [shownText, totalText] = [grid.childElementCount, view.matches.length].map((number) =>
    number.toLocaleString('en'),
  );
  getElement('match-count').textContent = view.matches.length
    ? `Showing ${shownText} of ${totalText}`
    : 'No page matches';
  getElement('more').hidden = shownText === totalText;
}

function getSearchText(page) {
  page.searchText ??= [page.title, page.url, decodeUrl(page.url), page.reason, page.type]
    .join(' ')
    .toLowerCase();
  return page.searchText;
}

function applyFilters() {
  const words = getElement('search').value.toLowerCase().split(/\s+/).filter(Boolean);
  view.matches = pages.filter(
    (page) => view.filter(page) && words.every((word) => getSearchText(page).includes(word)),
  );
  getElement('page-grid').replaceChildren();
  showMore();
}

for (const [name, filter] of Object.entries(FILTERS)) {
  const count = pages.filter(filter).length;
  if (!count) continue;
  const button = createElement('button', { ariaPressed: String(filter === view.filter) }, `${name} `);
  button.append(createElement('span', {}, count.toLocaleString('en')));
  button.onclick = () => {
    for (const item of getElement('filters').children) item.ariaPressed = String(item === button);
    view.filter = filter;
    applyFilters();
  };
  getElement('filters').append(button);
}
getElement('search').oninput = applyFilters;
getElement('more').onclick = showMore;
getElement('details').onclick = (event) => event.target === event.currentTarget && event.target.close();
addEventListener('beforeprint', () =>
  document.querySelectorAll('details').forEach((item) => (item.open = true)),
);
applyFilters();
