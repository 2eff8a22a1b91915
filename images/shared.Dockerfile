# Adds what a committed Compose file cannot mount from a colleague's machine. ADD keeps the archive's owners.
ARG BASE
FROM ${BASE}
ADD files.tar /
