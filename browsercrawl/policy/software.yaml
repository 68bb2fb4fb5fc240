# URLs of well-known web applications that show no content of their own.
# `generator` matches <meta name="generator">, and `files` the URL of a script or a style sheet.
# Each exclusion has a name, which `traps.keep_patterns` accepts, and a pattern for the decoded URL.
MediaWiki:
  generator: '^MediaWiki'
  files: '/load\.php\?.*\bmodules='
  exclusions:
    edit and history pages: '[?&](?:ve)?action=(?:edit|editsource|formedit|history|info|credits|purge|submit|raw|delete|protect|watch|unwatch|rollback|markpatrolled)(?:&|$)'
    diffs and old revisions: '[?&](?:diff|oldid)='
    display variants: '[?&](?:printable|mobileaction|useskin|uselang|redirect)='
    login pages: '[?&]returnto='
    tool pages: '[/=]Special:(?:WhatLinksHere|RecentChangesLinked|Contributions|Log|Search|Random\w*|UserLogin|CreateAccount|CiteThisPage|Diff|MobileDiff|PermanentLink|History|EditPage|PageHistory|PageInfo|Export|Book|DownloadAsPdf|UrlShortener|QrCode|AllMessages|ApiHelp|ApiSandbox|Browse)(?:[/?&]|$)'
    list filters: '[/=]Special:.*[?&](?:hide\w+|days|limit|sort|feed)=|/api\.php\?'
WordPress:
  generator: '^WordPress'
  files: '/wp-(?:includes|content/(?:themes|plugins))/'
  exclusions:
    reply links: '[?&]replytocom='
    share links: '[?&](?:share|like_comment|like)='
    login pages: '/wp-login\.php\?'
    API endpoints: '/xmlrpc\.php|/trackback/?$|/wp-json/oembed/|[?&]rest_route=/oembed/'
