#!/bin/sh
# install-packages.sh PACKAGE...: installs Debian packages. Run it through with-sources.sh.
# With APT_VERB=satisfy, an argument may have alternatives, as in "cargo-web | cargo".
set -eu

if ! command -v apt-get > /dev/null; then
    echo "This image has no apt-get, so Ringwall cannot add to it: $*" >&2
    exit 1
fi

export APT_CONFIG="$SOURCES/apt.conf" DEBIAN_FRONTEND=noninteractive
cat >> "$APT_CONFIG" <<SETTINGS
Acquire::Languages "none";
Acquire::Retries "3";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Dir::Etc::netrc "$SOURCES/auth.conf";
Dir::Log "$HOME";
Dpkg::Options:: "--force-unsafe-io";
Dpkg::Use-Pty "false";
SETTINGS

# The machine's mirrors serve its own distribution, though perhaps another release of it.
# shellcheck source=/dev/null
. /etc/os-release
if [ -s "$SOURCES/$ID.list" ]; then
    sed "s/ RELEASE/ $VERSION_CODENAME/" "$SOURCES/$ID.list" > "$SOURCES/sources.list"
    cat >> "$APT_CONFIG" <<SETTINGS
Dir::Etc::sourcelist "$SOURCES/sources.list";
Dir::Etc::sourceparts "/dev/null";
SETTINGS
fi

apt-get update -q --error-on=any
apt-get "${APT_VERB:-install}" -q -y "$@"
apt-get clean
rm -rf /var/lib/apt/lists/*
