# For small or fragile sites: one page at a time, three seconds or more apart, like Heritrix's defaults.
per_host: 1
delay: 3s
pace:
  delay_factor: 5
  max_delay: 30s
  retry_delay: 30s
