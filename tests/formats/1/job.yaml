format_version: 1
follow_links: true
scope: prefix
max_hops: null
max_pages: 2
include: []
exclude: []
accept_prefixes: []
reject_prefixes: []
rules: []
sitemaps: null
robots: obey
robots_embeds: false
robots_tokens:
  - browsercrawl
contact: null
email: null
operator: null
vantage: null
user_agent: null
delay: 0.0
per_host: 2
workers: null
processes: null
render: always
screenshot: viewport
pdf: false
browser: null
ca_file: null
insecure: false
allow_private: []
private_seeds: true
proxy: null
credentials: []
logins: []
cookies: null
storage_state: null
collection: crawl
since: null
dedup: true
wacz: false
verify: false
processors: []
log_level: warning
log_format: text
links:
  extra_hops: 0
  do_not_store: []
  do_not_follow: []
  logout:
    - (?i)((log|sign)(out|off)|[/=_](log|sign)[-_](out|off)|/abmelden|/d(e|%C3%A9)connexion|/uitloggen|/cerrar[-_]?sesion)(\.(php|aspx?|jsp|do|action|cgi|html?))?($|[/?&=;#])
  ignore_case: false
  ignore_parameters:
    - (?i)^(utm_[a-z_]+|fbclid|gclid|gbraid|wbraid|dclid|msclkid|yclid|igshid|mc_cid|mc_eid|_ga|_gl)=
    - (?i)^(jsessionid|phpsessid|aspsessionid[a-z]*|cfid|cftoken)=
    - (?i)^sid=[0-9a-z]{32}$
traps:
  url_length: 8192
  path_depth: 32
  repetitions: 3
  redirects: 20
  years_ahead: 5
  variants: 200
page:
  width: 320
  height: 200
  scale: 1
  mobile: false
  locale: en-US
  timezone: null
  timeout: 90
  answer_timeout: 15
  frozen_timeout: 10
  skip_ahead: 30
  max_batches: 50
  max_clicks: 300
  max_screenshot_height: 50000
  consent: least
  wait_for: null
  behaviours: []
  steps:
    - settle
    - consent
    - wait_for
    - screenshot
    - scroll
    - full_page
    - pdf
    - linger
    - read
    - behaviours
    - reveal
  max_memory: 2000000000
  sandbox: true
pace:
  delay_factor: 1
  max_delay: 30
  pages_per_minute: null
  bytes_per_second: null
  max_crawl_delay: 300
  max_retry_after: 600
  attempts: 3
  retry_delay: 1
  host_failures: 10
limits:
  links_per_page: 6000
  bytes: null
  seconds: null
  host_pages: null
  host_bytes: null
  host_seconds: null
  min_free_bytes: 200000000
network:
  connect_timeout: 20
  idle_timeout: 60
  total_timeout: 21600
  max_response_bytes: null
  max_unsized_bytes: 10000000000
  reject: []
  reject_media_types: []
  block_list: null
  allow_writes: []
changes:
  gone_after_days: 0
  gone_after_crawls: 1
signing:
  key: null
  password: null
  certificate: null
  timestamp_url: null
warc:
  max_bytes: 1000000000
  max_seconds: null
cluster:
  lease: 60
  outage: 600
monitor:
  port: null
  address: 127.0.0.1
overrides: {}
seeds:
  - "http://127.0.0.1:8000/"
