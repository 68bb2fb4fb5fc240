// An HLS player that asks for no segment until it is played.
import Hls from 'hls.js';

function attach(video) {
  const player = new Hls({ autoStartLoad: false });
  player.loadSource('/film/main.m3u8');
  player.attachMedia(video);
  video.onplay = () => player.startLoad();
  return () => player.destroy();
}

export default function Cinema() {
  return <video ref={attach} controls muted width={480} />;
}
