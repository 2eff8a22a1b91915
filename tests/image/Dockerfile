# The servers and clients that the tests need beside those of Ringwall's browser image.
# It is one step, because each step on a large image is slow with some storage drivers.
ARG BASE
FROM ${BASE}
RUN printf '%s\n' force-unsafe-io 'path-exclude=/usr/lib/postgresql/*/lib/bitcode/*' \
        > /etc/dpkg/dpkg.cfg.d/lab \
    && mkdir -p /usr/share/man/man1 /usr/share/man/man7 /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        default-jre-headless gh iproute2 nftables openssh-server postgresql python3-aiohttp \
        python3-httplib2 python3-httpx squid \
    && ln -s /usr/lib/postgresql/*/bin/initdb /usr/lib/postgresql/*/bin/postgres /usr/local/bin/ \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
