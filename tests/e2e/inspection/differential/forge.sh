#!/bin/sh
# Sends a commit, a large file and a package to a forge, and fetches each of them again.
set -eu
mkdir "$HOST"
cd "$HOST"
export HOME="$PWD"
git config --global user.name Lab
git config --global user.email lab@lab.test
git lfs install > /dev/null

remote="https://bot:$KEY@$HOST/bot/app.git"
git clone -q "$remote" first
git -C first lfs track '*.bin'
{ echo "$HOST"; seq 300000; } > first/large.bin
head -c 3000000 /dev/urandom > first/noise
git -C first add .
git -C first commit -qm Large
git -C first push -q origin "HEAD:$HOST" >&2
git clone -q --branch "$HOST" "$remote" second
cmp first/noise second/noise
cmp first/large.bin second/large.bin && echo the large file came back
git ls-remote "https://bot:$KEY@$HOST/bot/missing.git" 2>&1 | tail -n 1

printf 'registry=https://%s/\n//%s/:_authToken=%s\n' \
    "$HOST/api/packages/bot/npm" "$HOST/api/packages/bot/npm" "$KEY" > .npmrc
export npm_config_globalconfig=/dev/null npm_config_update_notifier=false
export npm_config_audit=false npm_config_fetch_retries=0
mkdir package user
echo "{\"name\": \"@team/$HOST\", \"version\": \"1.0.0\"}" > package/package.json
echo 'console.log("the package came back")' > package/index.js
(cd package && npm publish >&2)
(cd user && npm install --prefix . "@team/$HOST" >&2 && node "node_modules/@team/$HOST")
