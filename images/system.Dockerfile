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
# A new volume of a Compose file takes its owner and mode from the folder that it is mounted on.
RUN mkdir -m 777 /steps /policy /setup-policy && install -d -m 700 -o 65532 -g 65532 /state
