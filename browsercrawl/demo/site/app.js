// Every route serves the same empty page. This script renders its text, links and images.
const main = document.querySelector('main');
const fetchData = async (name) => (await fetch(`/data/${name}.json`)).json();

const imageObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    target.src = `/pictures/${target.dataset.picture}.svg`;
    imageObserver.unobserve(target);
  }
});

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createLazyImage(name, alt) {
  const image = createElement('img', { alt });
  image.dataset.picture = name;
  imageObserver.observe(image);
  return image;
}

const renderIntroduction = ({ title, summary }) => [
  createElement('h1', {}, title),
  createElement('p', {}, summary),
];

function renderCard({ name, title, tagline }) {
  const content = [
    createLazyImage(name, ''),
    createElement('h2', {}, title),
    createElement('p', {}, tagline),
  ];
  return createElement('a', { href: `/planets/${name}` }, ...content);
}

async function renderHome() {
  const page = await fetchData('home');
  const cards = createElement('nav', {}, ...page.planets.map(renderCard));
  const sizes = [createElement('h2', {}, 'To scale'), createLazyImage('sizes', 'The four planets, to scale')];
  return [
    createElement('section', {}, ...renderIntroduction(page), cards),
    createElement('footer', {}, ...sizes),
  ];
}

async function renderPlanet(name) {
  const page = await fetchData(name);
  const facts = Object.entries(page.facts).flatMap(([term, value]) => [
    createElement('dt', {}, term),
    createElement('dd', {}, value),
  ]);
  const description = createElement(
    'div',
    {},
    ...renderIntroduction(page),
    createElement('dl', {}, ...facts),
  );
  return [createElement('article', {}, description, createLazyImage(name, page.title))];
}

async function renderRoute() {
  const name = location.pathname.split('/')[2];
  main.replaceChildren(...(await (name ? renderPlanet(name) : renderHome())));
  document.title = main.querySelector('h1').textContent;
}

addEventListener('click', (event) => {
  const link = event.target.closest('a');
  if (!link) return;
  event.preventDefault();
  history.pushState(null, '', link.href);
  renderRoute();
});
addEventListener('popstate', renderRoute);
renderRoute();
