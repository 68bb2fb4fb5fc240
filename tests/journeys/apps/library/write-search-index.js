import { close, createIndex } from 'pagefind';
import { BOOKS } from './app/books.server.js';

const { index } = await createIndex();
for (const { id, title, summary } of BOOKS) {
  await index.addCustomRecord({ url: `/books/${id}`, content: summary, language: 'en', meta: { title } });
}
await index.writeFiles({ outputPath: 'build/client/pagefind' });
await close();
