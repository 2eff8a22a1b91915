# A small agent's image for slow machines. Its socat is also the lab's server there.
ARG BASE
FROM ${BASE}
RUN apt-get update -q && apt-get install -q -y --no-install-recommends curl git socat \
    && rm -rf /var/lib/apt/lists/* /var/cache/* /usr/share/perl /usr/lib/*/perl /usr/lib/*/libperl*
