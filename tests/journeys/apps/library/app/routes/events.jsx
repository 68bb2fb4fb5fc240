import { Checkbox, NativeSelect } from '@mantine/core';
import { useNote } from '../use-note.js';

export default function Events() {
  const [events, loadEvents] = useNote('events');
  const [pastEvents, loadPastEvents] = useNote('archive');
  return (
    <>
      <h1>Events</h1>
      <NativeSelect
        label="Month"
        data={['March', 'April', 'May']}
        onChange={(event) => loadEvents(event.target.value)}
      />
      <p>{events}</p>
      <Checkbox
        label="Include past events"
        onChange={(event) => loadPastEvents(event.target.checked ? 'shown' : 'hidden')}
      />
      <p>{pastEvents}</p>
    </>
  );
}
