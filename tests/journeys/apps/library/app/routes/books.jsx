import { Pagination, SegmentedControl } from '@mantine/core';
import { Link, useSearchParams } from 'react-router';
import { BOOKS } from '../books.server.js';

const PAGE_SIZE = 2;

export function loader({ request }) {
  const query = new URL(request.url).searchParams;
  const language = query.get('language') ?? 'All';
  const page = Number(query.get('page') ?? 1);
  const matches = BOOKS.filter((book) => language === 'All' || book.language === language);
  const books = matches.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  return { language, page, books, pageCount: Math.ceil(matches.length / PAGE_SIZE) };
}

export default function Books({ loaderData: { language, page, books, pageCount } }) {
  const [, setQuery] = useSearchParams();
  return (
    <>
      <h1>{`${language} books, page ${page}`}</h1>
      <SegmentedControl
        data={['All', 'Greek', 'Latin']}
        value={language}
        onChange={(value) => setQuery({ language: value })}
      />
      <ul>
        {books.map(({ id, title }) => (
          <li key={id}>
            <Link to={`/books/${id}`}>{title}</Link>
          </li>
        ))}
      </ul>
      <Pagination total={pageCount} value={page} onChange={(value) => setQuery({ language, page: value })} />
    </>
  );
}
