# Chromium's own sandbox needs user namespaces, which the agent lacks, so it is turned off.
ARG BASE
FROM ${BASE}
ENV CHROME_BIN=/usr/bin/chromium \
    PUPPETEER_EXECUTABLE_PATH=/usr/bin/chromium \
    PUPPETEER_SKIP_DOWNLOAD=true
COPY build /usr/local/lib/ringwall
RUN sh /usr/local/lib/ringwall/with-sources.sh install-packages.sh chromium fonts-liberation \
    && sh /usr/local/lib/ringwall/link-chromium-policy.sh \
    && echo 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"' > /etc/chromium.d/ringwall
