<script setup>
import 'ol/ol.css';
import TileLayer from 'ol/layer/Tile.js';
import OlMap from 'ol/Map.js';
import { fromLonLat } from 'ol/proj.js';
import XYZ from 'ol/source/XYZ.js';
import View from 'ol/View.js';
import { onMounted } from 'vue';

onMounted(() => {
  const layers = [new TileLayer({ source: new XYZ({ url: '/tiles/{z}/{x}/{y}.png' }) })];
  new OlMap({ target: 'map', layers, view: new View({ center: fromLonLat([-4.2, 56.8]), zoom: 8 }) });
});
</script>

<template>
  <h1>Map</h1>
  <div id="map" style="max-width: 700px; height: 400px" />
</template>
