// A file that only a hover loads.
import { useState } from 'react';

export default function Hours() {
  const [hours, setHours] = useState('');
  const show = async () => setHours(await (await fetch('/hours.json')).json());
  return <span onPointerEnter={show}>Hours {hours}</span>;
}
