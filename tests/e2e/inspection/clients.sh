#!/bin/sh
# Fetches from the host given, with each real client and none of its options for certificates.
set -eux
url="https://$1"
curl -sSf "$url/config.json"
git ls-remote "$url/repository.git"
python3 -c "import urllib.request; urllib.request.urlopen('$url/config.json')"
python3 -c "from pip._vendor import requests; requests.get('$url/config.json').raise_for_status()"
python3 -m pip index versions --disable-pip-version-check --index-url "$url/simple" demo
python3 -c "import httpx; httpx.get('$url/config.json').raise_for_status()"
python3 -c "import httplib2; httplib2.Http().request('$url/config.json')"
python3 -c "
import aiohttp, asyncio
async def get():
    async with aiohttp.request('GET', '$url/config.json', raise_for_status=True): pass
asyncio.run(get())"
GH_ENTERPRISE_TOKEN=none gh api "$url/config.json"
npm ping --no-update-notifier --registry "$url"
node -e "fetch('$url/config.json').then(reply => process.exit(reply.ok ? 0 : 1))"
CARGO_HOME="$(mktemp -d)" cargo search --index "sparse+$url/" demo
java -cp /workspace Fetch "$url/config.json"
