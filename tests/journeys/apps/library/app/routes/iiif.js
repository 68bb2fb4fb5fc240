// An IIIF Image API 3 service whose tiles are solid colours.
import { crc32 } from 'node:zlib';
import jpeg from 'jpeg-js';

export function loader({ request, params }) {
  const path = params['*'];
  if (path === 'info.json') {
    return Response.json({
      '@context': 'http://iiif.io/api/image/3/context.json',
      id: new URL('/iiif/folio', request.url).href,
      type: 'ImageService3',
      protocol: 'http://iiif.io/api/image',
      profile: 'level1',
      width: 2700,
      height: 1900,
      tiles: [{ width: 512, scaleFactors: [1, 2, 4, 8] }],
    });
  }
  const size = path.match(/^(?:full|[\d,]+)\/(\d{1,3}),(\d{0,3})\/0\/default\.jpg$/);
  if (!size) return new Response(null, { status: 400 });
  const [width, height] = [Number(size[1]), Number(size[2] || size[1])];
  const color = crc32(path);
  const data = Buffer.alloc(width * height * 4, Buffer.from([color, color >> 8, color >> 16, 255]));
  return new Response(jpeg.encode({ width, height, data }).data, { headers: { 'Content-Type': 'image/jpeg' } });
}
