# The runner itself, for a `ringwall watch` in a cluster. Its base has git.
ARG BASE
FROM ${BASE}
COPY ringwall /usr/local/bin/
