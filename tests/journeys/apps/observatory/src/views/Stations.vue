<script setup>
import { ElOption, ElPagination, ElSelect } from 'element-plus';
import { ref } from 'vue';
import { useApi } from '../composables.js';

const terrain = ref('all');
const page = ref(1);
const result = useApi('stations', () => ({ terrain: terrain.value, page: page.value }));
</script>

<template>
  <h1>Stations</h1>
  <ElSelect v-model="terrain" style="width: 200px" @change="page = 1">
    <ElOption value="all" label="Any terrain" />
    <ElOption value="upland" label="Upland" />
    <ElOption value="coast" label="Coast" />
  </ElSelect>
  <template v-if="result">
    <h2>{{ result.caption }}</h2>
    <ul>
      <li v-for="{ id, name } in result.items" :key="id"><RouterLink :to="`/stations/${id}`">{{ name }}</RouterLink></li>
    </ul>
    <ElPagination v-model:current-page="page" layout="prev, pager, next" :page-size="2" :total="result.total" />
  </template>
</template>
