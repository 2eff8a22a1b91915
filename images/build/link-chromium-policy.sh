#!/bin/sh
# Makes Chromium, Chrome and Chrome for Testing read the policy in which init lists the sandbox's roots.
set -eu

for folder in /etc/chromium /etc/opt/chrome /etc/opt/chrome_for_testing; do
    mkdir -p "$folder/policies/managed"
    ln -sf /tmp/.ringwall/chromium.json "$folder/policies/managed/ringwall.json"
done
