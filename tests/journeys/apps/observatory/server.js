// Serves the Vite build, a JSON API and XYZ tiles. Each API response names its parameters, so that a
// journey fails when a replay tool substitutes the response to a similar URL.
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname } from 'node:path';
import { crc32 } from 'node:zlib';
import { PNG } from 'pngjs';

const PAGE_SIZE = 2;
const MEDIA_TYPES = { '.js': 'text/javascript', '.css': 'text/css' };
const STATIONS = ['Alder', 'Birch', 'Cedar', 'Dune', 'Elm', 'Fern', 'Gorse', 'Heath'].map((name, index) => ({
  id: name.toLowerCase(),
  name: `${name} station`,
  terrain: index % 2 ? 'coast' : 'upland',
}));
const INSTRUMENT_TREE = {
  root: ['Pressure', 'Precipitation'],
  Pressure: ['Barometers', 'Barographs'],
  Precipitation: ['Gauges', 'Disdrometers'],
  Barometers: ['Fortin', 'Kew pattern'],
  Barographs: ['Aneroid drum'],
  Gauges: ['Tipping bucket', 'Snowdon'],
  Disdrometers: ['Laser optical'],
};

const findStation = (id) => STATIONS.find((station) => station.id === id);
const API = {
  stations({ terrain, page }) {
    const matches = STATIONS.filter((station) => terrain === 'all' || station.terrain === terrain);
    const items = matches.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
    return { items, total: matches.length, caption: `Terrain ${terrain}, page ${page}` };
  },
  station: ({ id }) => findStation(id),
  history: ({ id }) => ({ text: `${findStation(id)?.name} opened in 1931.` }),
  maintenance: ({ id }) => ({ text: `${findStation(id)?.name} was serviced in May.` }),
  readings: ({ quantity, period }) => ({ text: `Mean ${quantity} by ${period}` }),
  report: ({ season }) => ({ text: `The ${season} was wetter than average.` }),
  glossary: ({ term }) => ({ text: `Definition of ${term}` }),
  alerts: () => ({ text: 'Gale warning until noon' }),
  instruments: ({ parent }) => INSTRUMENT_TREE[parent]?.map((name) => ({ name, leaf: !INSTRUMENT_TREE[name] })),
};

function createImage(path) {
  const image = new PNG({ width: 256, height: 256 });
  const color = crc32(path);
  image.data.fill(Buffer.from([color, color >> 8, color >> 16, 255]));
  return PNG.sync.write(image, { filterType: 0 });
}

function createResponse({ pathname, searchParams }) {
  const [, directory, name] = pathname.split('/');
  if (directory === 'api' && Object.hasOwn(API, name)) {
    return ['application/json', JSON.stringify(API[name](Object.fromEntries(searchParams)))];
  }
  if (/^\/(tiles\/\d+\/\d+\/\d+|banners\/(day|night)-(wide|narrow))\.png$/.test(pathname)) {
    return ['image/png', createImage(pathname)];
  }
  if (!extname(pathname)) return ['text/html', readFileSync('dist/index.html')];
  const file = `dist${pathname}`;
  return [MEDIA_TYPES[extname(file)] ?? 'text/html', existsSync(file) && readFileSync(file)];
}

createServer((request, response) => {
  const [mediaType, body] = createResponse(new URL(request.url, 'http://localhost'));
  response.writeHead(body ? 200 : 404, { 'Content-Type': mediaType }).end(body || '');
}).listen(8000, '127.0.0.2');
