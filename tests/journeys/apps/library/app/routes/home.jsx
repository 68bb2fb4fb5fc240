import { Anchor, HoverCard, useComputedColorScheme } from '@mantine/core';
import { useNote } from '../use-note.js';

function Person({ name }) {
  const [note, loadNote] = useNote('founder');
  return (
    <HoverCard onOpen={() => loadNote(name)}>
      <HoverCard.Target>
        <Anchor component="span">{name}</Anchor>
      </HoverCard.Target>
      <HoverCard.Dropdown>{note}</HoverCard.Dropdown>
    </HoverCard>
  );
}

export default function Home() {
  const colorScheme = useComputedColorScheme('light');
  return (
    <>
      <h1>Rare book library</h1>
      <img alt="Crest" width="80" src={`/crest-${colorScheme}.svg`} />
      <p>
        Founded by <Person name="Ashworth" /> and <Person name="Pemberton" />.
      </p>
    </>
  );
}
