# For pages that may be cited: a full-page screenshot, a PDF, replay verification and longer timeouts.
#
# Extend it with `operator` and `vantage`, so that each WARC file says who captured it and from where.
screenshot: full
pdf: true
verify: true
page:
  timeout: 180
  answer_timeout: 30
