# Adds the Debian packages that build/packages lists, one on each line.
ARG BASE
FROM ${BASE}
COPY build /usr/local/lib/ringwall
RUN APT_VERB=satisfy xargs -d '\n' -a /usr/local/lib/ringwall/packages \
        sh /usr/local/lib/ringwall/with-sources.sh install-packages.sh
