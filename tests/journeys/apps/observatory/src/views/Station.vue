<script setup>
import { ElTabPane, ElTabs } from 'element-plus';
import { useApi } from '../composables.js';
import StationRecord from '../StationRecord.vue';

const { id } = defineProps(['id']);
const station = useApi('station', () => ({ id }));
</script>

<template>
  <h1>{{ station?.name }}</h1>
  <ElTabs>
    <ElTabPane label="History"><StationRecord :id kind="history" /></ElTabPane>
    <ElTabPane label="Maintenance" lazy><StationRecord :id kind="maintenance" /></ElTabPane>
  </ElTabs>
</template>
