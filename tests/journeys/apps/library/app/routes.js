import { index, route } from '@react-router/dev/routes';

export default [
  index('routes/home.jsx'),
  route('books', 'routes/books.jsx'),
  route('books/:id', 'routes/book.jsx'),
  route('visit', 'routes/visit.jsx'),
  route('events', 'routes/events.jsx'),
  route('restricted', 'routes/restricted.jsx'),
  route('search', 'routes/search.jsx'),
  route('manuscript', 'routes/manuscript.jsx'),
  route('notes/:kind/:key', 'routes/note.js'),
  route('iiif/folio/*', 'routes/iiif.js'),
];
