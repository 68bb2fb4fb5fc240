import { Button, Menu, Select } from '@mantine/core';
import { BOOKS } from '../books.server.js';
import { useNote } from '../use-note.js';

export function loader({ params }) {
  const book = BOOKS.find(({ id }) => id === params.id);
  if (!book) throw new Response(null, { status: 404 });
  return book;
}

export default function Book({ loaderData: { id, title, summary } }) {
  const [edition, loadEdition] = useNote('edition');
  const [citation, loadCitation] = useNote('citation');
  return (
    <>
      <h1>{title}</h1>
      <p>{summary}</p>
      <Select label="Edition" data={['1540', '1612']} onChange={(year) => year && loadEdition(`${id}-${year}`)} />
      <p>{edition}</p>
      <Menu>
        <Menu.Target>
          <Button>Cite</Button>
        </Menu.Target>
        <Menu.Dropdown>
          {['Chicago', 'Harvard'].map((style) => (
            <Menu.Item key={style} onClick={() => loadCitation(`${id}-${style}`)}>
              {style}
            </Menu.Item>
          ))}
        </Menu.Dropdown>
      </Menu>
      <p>{citation}</p>
    </>
  );
}
