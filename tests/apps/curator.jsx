// A chunk that only a click loads.
import { useState } from 'react';

export default function Curator() {
  const [answer, setAnswer] = useState('');
  const toggle = async () => setAnswer(answer ? '' : (await import('./answer.js')).default);
  return (
    <>
      <button type="button" aria-expanded={Boolean(answer)} onClick={toggle}>
        How old is it?
      </button>
      <p>{answer}</p>
    </>
  );
}
