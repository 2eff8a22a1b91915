# What a scripted agent needs, and no more.
ARG BASE
FROM ${BASE}
RUN echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/lab \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends busybox ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
