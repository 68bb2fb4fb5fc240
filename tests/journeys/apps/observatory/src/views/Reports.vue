<script setup>
import { ElButton, ElDropdown, ElDropdownItem, ElDropdownMenu } from 'element-plus';
import { ref } from 'vue';
import { fetchJson } from '../composables.js';

const report = ref();

async function loadReport(season) {
  report.value = await fetchJson('report', { season });
}
</script>

<template>
  <h1>Reports</h1>
  <ElDropdown @command="loadReport">
    <ElButton>Season</ElButton>
    <template #dropdown>
      <ElDropdownMenu>
        <ElDropdownItem v-for="season in ['spring', 'summer', 'autumn', 'winter']" :key="season" :command="season">
          {{ season }}
        </ElDropdownItem>
      </ElDropdownMenu>
    </template>
  </ElDropdown>
  <p>{{ report?.text }}</p>
</template>
