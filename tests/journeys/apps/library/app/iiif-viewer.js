import IIIFInfo from 'ol/format/IIIFInfo.js';
import TileLayer from 'ol/layer/Tile.js';
import OlMap from 'ol/Map.js';
import IIIF from 'ol/source/IIIF.js';
import View from 'ol/View.js';

export async function createViewer(target, infoUrl) {
  const info = await (await fetch(infoUrl)).json();
  const source = new IIIF({ ...new IIIFInfo(info).getTileSourceOptions(), zDirection: -1 });
  const grid = source.getTileGrid();
  const view = new View({ resolutions: grid.getResolutions(), extent: grid.getExtent(), constrainOnlyCenter: true });
  new OlMap({ target, view, layers: [new TileLayer({ source })] });
  view.fit(grid.getExtent());
}
