#!/bin/sh
set -eu

# Prints each head with its headers in order of name, the body, and curl's exit code.
show() {
    code=0
    : > body
    curl --silent "$version" -H "X-Api-Key: $KEY" --dump-header head --output body "$@" || code=$?
    grep ^HTTP head || true
    grep -viE '^(HTTP|date:|connection: keep-alive|keep-alive:)' head | sort
    echo "$(cat body) exit $code"
}

seq 200000 > upload
url=https://$HOST
for version in --http1.1 --http2; do
    show -H 'X-Twice: a' -H 'X-Twice: b' "$url/echo/a%2Fb//c;d?e=%ff&key=colour"
    show --data-binary @upload -H 'Expect: 100-continue' --expect100-timeout 600 "$url/echo"
    show --upload-file - -H 'Expect:' "$url/echo" < upload
    show "$url/hints" | sed s/^Link/link/ | sort
    show -H 'TE: trailers' "$url/trailers"
    show "$url/last"
    show "$url/cut"

    # The client gives up while the server is silent.
    curl --silent "$version" "$url/silent?$HOST$version" &
    show "$url/await?$HOST$version-began" > /dev/null
    kill $!
    show "$url/await?$HOST$version"
done

# Over HTTP/2, Node resets such a stream at once, and curl 7.88 then loses the response now and again.
version=--http1.1
show --data-binary @upload -H 'Expect: 100-continue' --expect100-timeout 600 "$url/refuse"
