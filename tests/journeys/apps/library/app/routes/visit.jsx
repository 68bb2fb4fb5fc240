import { Button, NativeSelect, Radio } from '@mantine/core';
import { Form } from 'react-router';

export function loader({ request }) {
  const { day, room } = Object.fromEntries(new URL(request.url).searchParams);
  return day ? `The ${room} room has free desks on ${day}.` : null;
}

export default function Visit({ loaderData }) {
  return (
    <Form method="get">
      <h1>Plan a visit</h1>
      <NativeSelect name="day" label="Day" data={['Monday', 'Friday']} />
      <Radio name="room" value="map" label="Map room" defaultChecked />
      <Radio name="room" value="music" label="Music room" />
      <Button type="submit">Show desks</Button>
      <p>{loaderData}</p>
    </Form>
  );
}
