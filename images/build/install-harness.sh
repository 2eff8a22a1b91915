#!/bin/sh
# Installs one harness, from its wheel if one is named, else from npm. The file `harness` beside this
# one holds a line: NAME VERSION NPM_PACKAGE [REQUIREMENT PROGRAM]. Run it through with-sources.sh.
set -eu

read -r name version package requirement program < "$(dirname "$0")/harness"
folder=/opt/harness/$name
link=/usr/local/bin/$name

from_npm() {
    npm install --global --prefix "$folder" --engine-strict --no-audit --no-fund "$package@$version"
}

# Installs the newest Node that the package asks for, from the same registry. The image's own Node stays
# the one that the project's code gets.
add_node() {
    wanted=$(npm view "$package@$version" engines.node)
    echo "$name $version needs Node $wanted, and the image has $(node --version)."
    npm install --prefix "$folder-node" --ignore-scripts --no-audit --no-fund \
        "node@npm:node-linux-$(node --print process.arch)@$wanted"
    node=$folder-node/node_modules/node/bin/node
}

node=
if [ -n "$requirement" ] && python3 -m pip install --disable-pip-version-check --no-cache-dir \
    --no-compile --no-deps --only-binary :all: --target "$folder" "$requirement"; then
    program=$folder/$program
elif command -v npm > /dev/null; then
    program=$folder/bin/$name
    if ! said=$(from_npm 2>&1); then
        case $said in *EBADENGINE*) ;; *) echo "$said" >&2 && exit 1 ;; esac
        add_node
        (PATH=$(dirname "$node"):$PATH && from_npm)
    fi
else
    echo "This image has no npm to install $name $version with." >&2
    exit 1
fi

chmod +x "$program"
mkdir -p /usr/local/bin
rm -f "$link"
if [ -n "$node" ] && head -c 64 "$program" | head -n 1 | grep -qa '^#!.*node'; then
    printf '#!/bin/sh\nexec %s %s "$@"\n' "$node" "$program" > "$link"
    chmod 755 "$link"
else
    ln -s "$program" "$link"
fi

found=$("$link" --version)
if ! echo "$found" | grep -qwF -- "$version"; then
    echo "$name $version was wanted, but the package holds: $found" >&2
    exit 1
fi
