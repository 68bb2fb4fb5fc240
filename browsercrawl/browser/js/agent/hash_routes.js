// Hash-routed applications cannot use `#anchor`, so they encode anchors as routes. This module maps such a
// link to the URL of its page.

import { getAncestors, queryAllDeep, SITE_TEMPLATE } from './dom.js';
import { stripFragment } from './util.js';

/** Query parameters that name an element of the current route, such as `id` in `#/guide?id=install`. */
function findAnchorParameters(routes) {
  const currentRoute = location.hash.split('?')[0] || '#/';
  const names = new Set();
  for (const [path, query] of routes.map((link) => link.hash.split('?'))) {
    if (path !== currentRoute) continue;
    for (const [name, value] of new URLSearchParams(query)) {
      if (/\D/.test(value) && document.getElementById(value)?.matches('h1, h2, h3, h4, h5, h6, section'))
        names.add(name);
    }
  }
  return names;
}

// A link, its section's id and the hash that a click pushes may each join the same words differently.
const normalizeSeparators = (name) => name.replace(/%20|[\s/_-]/g, '-');
const sectionRoutes = new Set();

/**
 * Records a route such as `#/pets/list` if its link is inside the collapsible section `operations-pets-list`.
 * Also called when the link is added, because a click may remove it.
 */
export function recordSectionRoute(link) {
  if (!/^#[/!]./.test(link.hash) || stripFragment(link.href) !== stripFragment(location.href)) return;
  const name = normalizeSeparators(link.hash.slice(2));
  const section = [...getAncestors(link)].find((element) =>
    normalizeSeparators(`${element.id}`).endsWith(name),
  );
  if (section?.querySelector?.('[aria-expanded]') && !link.closest(SITE_TEMPLATE)) sectionRoutes.add(name);
}

/** A function from a link's URL to the URL of the page that it leads to. */
export function createPageUrlResolver() {
  const base = stripFragment(location.href);
  const routes = queryAllDeep('a[href*="#/"], a[href*="#!"]').filter(
    (link) => stripFragment(`${link.href}`) === base,
  );
  const parameters = findAnchorParameters(routes);
  routes.forEach(recordSectionRoute);
  return (url) => {
    if (url.startsWith(`${base}#`) && sectionRoutes.has(normalizeSeparators(url.slice(base.length + 2))))
      return base;
    const queryIndex = url.indexOf('?', base.length);
    if (!parameters.size || !url.startsWith(`${base}#`) || queryIndex < 0) return url;
    const kept = url
      .slice(queryIndex + 1)
      .split('&')
      .filter((pair) => !parameters.has(pair.split('=')[0]));
    return url.slice(0, queryIndex) + (kept.length ? `?${kept.join('&')}` : '');
  };
}
