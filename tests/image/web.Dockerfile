# A small web project's agent, which also serves as the image of its database.
ARG BASE
FROM HARNESSES AS harnesses
RUN cp -L /usr/local/bin/claude /claude

FROM ${BASE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY --from=harnesses /claude /usr/local/bin/
