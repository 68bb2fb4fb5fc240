<script setup>
import { ElOption, ElRadio, ElRadioGroup, ElSelect } from 'element-plus';
import { ref } from 'vue';
import { useApi } from '../composables.js';

const quantity = ref('temperature');
const period = ref('day');
const readings = useApi('readings', () => ({ quantity: quantity.value, period: period.value }));
</script>

<template>
  <h1>Readings</h1>
  <ElSelect v-model="quantity" style="width: 200px">
    <ElOption v-for="value in ['temperature', 'rainfall', 'wind', 'humidity']" :key="value" :value />
  </ElSelect>
  <ElRadioGroup v-model="period">
    <ElRadio v-for="value in ['day', 'week', 'month']" :key="value" :value>{{ value }}</ElRadio>
  </ElRadioGroup>
  <p>{{ readings?.text }}</p>
</template>
