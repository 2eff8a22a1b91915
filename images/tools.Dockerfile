# The agent's image before any harness. Its root is read-only at run time, so it brings a compiler
# for the packages that build native code.
ARG BASE=debian:trixie-slim
FROM ${BASE}
ENV LANG=C.UTF-8
LABEL ringwall.image=agent
COPY build /usr/local/lib/ringwall
RUN sh /usr/local/lib/ringwall/with-sources.sh install-packages.sh \
        ca-certificates curl file g++ gh git git-lfs jq less locales make nano netbase nodejs npm \
        openssh-client openssh-sftp-server patch procps python-is-python3 python3 python3-pip \
        python3-venv ripgrep tzdata unzip xz-utils yarnpkg \
    && ln -sf /usr/bin/yarnpkg /usr/local/bin/yarn \
    && sh /usr/local/lib/ringwall/with-sources.sh install-managers.sh \
    && mkdir -p -m 1777 /workspace /home/agent \
    && sh /usr/local/lib/ringwall/link-chromium-policy.sh
