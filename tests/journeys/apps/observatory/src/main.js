import 'element-plus/dist/index.css';
import { createApp } from 'vue';
import { createRouter, createWebHistory } from 'vue-router';
import App from './App.vue';

const routes = [
  { path: '/', component: () => import('./views/Home.vue') },
  { path: '/stations', component: () => import('./views/Stations.vue') },
  { path: '/stations/:id', component: () => import('./views/Station.vue'), props: true },
  { path: '/readings', component: () => import('./views/Readings.vue') },
  { path: '/reports', component: () => import('./views/Reports.vue') },
  { path: '/instruments', component: () => import('./views/Instruments.vue') },
  { path: '/map', component: () => import('./views/StationMap.vue') },
];

createApp(App)
  .use(createRouter({ history: createWebHistory(), routes }))
  .mount('#app');
