import { Button, Group, Modal } from '@mantine/core';
import { useState } from 'react';
import { useNavigate } from 'react-router';
import { useNote } from '../use-note.js';

export default function Restricted() {
  const [isConfirmed, setConfirmed] = useState(false);
  const [note, loadNote] = useNote('collection');
  const navigate = useNavigate();

  function confirmAge() {
    setConfirmed(true);
    loadNote('anatomy');
  }

  return (
    <>
      <h1>Restricted collection</h1>
      <Modal opened={!isConfirmed} onClose={() => {}} withCloseButton={false} title="This collection is for adults">
        <Group>
          <Button onClick={() => navigate('/')}>I am under 18</Button>
          <Button onClick={confirmAge}>I am 18 or older</Button>
        </Group>
      </Modal>
      <p>{note}</p>
    </>
  );
}
