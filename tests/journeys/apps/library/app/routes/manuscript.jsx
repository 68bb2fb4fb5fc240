import 'ol/ol.css';
import { useEffect } from 'react';

export default function Manuscript() {
  useEffect(() => {
    import('../iiif-viewer.js').then(({ createViewer }) => createViewer('viewer', '/iiif/folio/info.json'));
  }, []);
  return (
    <>
      <h1>Manuscript</h1>
      <div id="viewer" style={{ height: 400 }} />
    </>
  );
}
