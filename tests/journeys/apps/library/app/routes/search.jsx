import { TextInput } from '@mantine/core';
import { useState } from 'react';
import { Link } from 'react-router';

const PAGEFIND_URL = '/pagefind/pagefind.js';

export default function Search() {
  const [results, setResults] = useState([]);

  async function searchBooks(event) {
    const query = event.target.value;
    const pagefind = await import(/* @vite-ignore */ PAGEFIND_URL);
    const search = await pagefind.debouncedSearch(query);
    if (search) setResults(await Promise.all(search.results.map((result) => result.data())));
  }

  return (
    <>
      <h1>Search</h1>
      <TextInput label="Search the catalogue" onChange={searchBooks} />
      {results.map(({ url, meta }) => (
        <p key={url}>
          <Link to={url}>{meta.title}</Link>
        </p>
      ))}
    </>
  );
}
