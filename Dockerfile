# Any Debian 13 with this Python will do. Debian's own is too old.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS build
RUN python3 -m venv /opt/browsercrawl
WORKDIR /source
COPY . .
ENV PATH=/opt/browsercrawl/bin:$PATH PIP_NO_CACHE_DIR=1
RUN pip install --constraint requirements.lock '.[console,postgresql,s3,video]' && pip check

FROM ${BASE}
# Noto covers the world's scripts, so that screenshots show text and not boxes, and fontconfig indexes them now
# rather than at every start. tini reaps Chromium's children.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates chromium-headless-shell tini \
        fontconfig fonts-liberation fonts-noto-cjk fonts-noto-color-emoji fonts-noto-core \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --home-dir /tmp --no-create-home crawler \
    && install --directory --mode 1777 /crawls
COPY --from=build /opt/browsercrawl /opt/browsercrawl
COPY deploy/entrypoint /usr/local/bin/entrypoint
# Any uid can write to /tmp, even one with no account.
ENV PATH=/opt/browsercrawl/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp LANG=C.UTF-8
USER 1000:1000
WORKDIR /crawls
VOLUME /crawls
ENTRYPOINT ["tini", "--", "entrypoint"]
CMD ["--help"]
