# What the wall and the proxy need from a distribution. It seldom changes, so it is kept apart
# from the programs.
ARG BASE=debian:trixie-slim
FROM ${BASE}
ENV PATH=/ringwall:/usr/sbin:/usr/bin:/sbin:/bin
LABEL ringwall.image=appliance
COPY build /usr/local/lib/ringwall
# The bundle has every root. The proxy would also open each link beside it, at every start.
RUN sh /usr/local/lib/ringwall/with-sources.sh install-packages.sh ca-certificates nftables \
    && find /etc/ssl/certs -type l -delete
