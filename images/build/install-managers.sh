#!/bin/sh
# Installs the package managers that Debian lacks. Run it through with-sources.sh.
#
# Some machines reach Debian's mirror and no other. Their image gets a script in the manager's place,
# which says how to get it.
set -eu

# explain NAME COMMAND
explain() {
    echo "$1 could not be installed, so the image goes without it." >&2
    cat > "/usr/local/bin/$1" <<SCRIPT
#!/bin/sh
echo 'ringwall: the registry of $1 was out of reach when this image was built. Run: $2' >&2
exit 127
SCRIPT
    chmod 755 "/usr/local/bin/$1"
}

rm -f /usr/local/bin/uv /usr/local/bin/pnpm
python3 -m pip install --disable-pip-version-check --no-cache-dir --no-compile --retries 1 \
    --root-user-action ignore --break-system-packages --only-binary :all: uv ||
    explain uv 'pip install uv'
# This is the last major version that runs on the Node of Debian 12 and 13.
npm install --global --prefix /usr/local --no-audit --no-fund --fetch-retries 0 pnpm@10 ||
    explain pnpm 'npm install --global pnpm@10'
