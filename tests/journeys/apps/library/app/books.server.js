export const BOOKS = [
  ['Almanac', 'eclipses'],
  ['Bestiary', 'griffins'],
  ['Chronicle', 'sieges'],
  ['Digest', 'statutes'],
  ['Elegies', 'shipwrecks'],
  ['Fables', 'foxes'],
].map(([title, subject], index) => ({
  id: title.toLowerCase(),
  title,
  summary: `A volume about ${subject}.`,
  language: index % 3 ? 'Latin' : 'Greek',
}));
