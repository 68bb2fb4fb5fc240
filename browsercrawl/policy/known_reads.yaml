# The patterns that request_classification.py uses.
# Every value is a regular expression.

# A POST is a read if `path` is found in its URL's path, and `body`, where given, in its body.
requests:
  - name: Algolia search
    path: '^/1/indexes/[^/]+/(query|queries|browse|objects|facets/[^/]+/query)$'
  - name: Elasticsearch and OpenSearch
    path: '/_(m?search|count|mget)(/template)?$'
  - name: Meilisearch and Typesense
    path: '(^/indexes/[^/]+/(facet-)?search|/multi[-_]search)$'
  - name: Solr
    path: '/solr/[^/]+/(select|query)/?$'
  - name: Firestore
    path: ':(runQuery|runAggregationQuery|batchGet)$'
  - name: Drupal views
    path: '/views/ajax$'
  - name: WordPress listings
    path: '/wp-admin/admin-ajax\.php$'
    body: '(?i)(^|&)action=[\w-]*(load[_-]?more|more[_-]?posts|get[_-]?posts|paginat|infinite[_-]?scroll)[\w-]*(&|$)'
  - name: DataTables
    path: ''
    body: '^draw=\d+&columns(%5B|\[)0|^\{"draw":\d+,"columns":\['
  - name: YouTube's player
    path: '^/youtubei/v1/(browse|next|player|search)$'
  - name: An endpoint named for paging
    path: '(?i)/(load[_-]?more|show[_-]?more|next[_-]?page)(\.\w+)?/?$'

# The operation names of persisted GraphQL requests that are assumed to be queries.
persisted_queries: '^(?!.*Mutation)([Gg]et|[Ff]etch|[Ll]ist|[Ss]earch)[A-Z_]|Query$'

# Whole WebSocket messages that only keep a connection alive.
messages:
  - '[235](probe)?|40'  # Socket.IO
  - '(?i)"?(ping|pong)"?'
  - '\{\s*"(type|event|op)"\s*:\s*"(ping|pong|heartbeat|connection_init)"\s*(,\s*"payload"\s*:\s*\{\s*\}\s*)?\}'
  - '\{"msg":"(ping|pong)"(,"id":"\w*")?\}'  # Meteor
  - '\{"type":6\}\x1e'  # SignalR
  - '\[(null|"\d+"),"\d+","phoenix","heartbeat",\{\}\]'  # Phoenix

# Weaker evidence, accepted only without a login: a POST has such a parameter, or such a path.
paging_parameters: '(?i)paged?|page[_-]?(number|num|no|index|token|size)|(next|current)[_-]?page|offset|cursor|after|skip|limit|per[_-]?page'
listing_paths: '/(?i:(get|list|search|fetch|load|query|more|feed|items|results))([A-Z_-][\w-]*)?(\.\w+)?/?$'

# A request is not a read if this is found in its path and query, as in /cart/add or ?action=delete.
actions: >-
  (?ix)(^|[/?&]|[?&](action|do|op|cmd|task)=)
  (delete|destroy|remove|(log|sign)[-_]?(out|off)|(un)?subscribe|(un)?like|unfollow|(up|down)?vote|add[-_]?to[-_]?(cart|basket|wishlist)|cart/add)
  (\.(php|aspx?|jsp|do|cgi))?($|[/?&=])
