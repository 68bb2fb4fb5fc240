"""The crawl engine. crawler.py runs a job, worker.py builds the components, pipeline.py processes a page."""
