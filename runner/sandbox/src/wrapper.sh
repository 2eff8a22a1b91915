#!/bin/sh
# Stands before sudo, apt, apt-get and git on PATH, under each of those names.
name=${0##*/}

advise() {
    cat >&2 <<ADVICE
ringwall: this sandbox has no root, and its system is read-only. To get a Debian package, add it to
ringwall.toml outside the sandbox, run \`ringwall policy apply\`, and start a new sandbox:
    [sandbox]
    packages = [${1:-\"NAME\"}]
npm, pip, uv, cargo and go install tools in the home, and need no sudo.
ADVICE
}

# Scripts use sudo whenever they find it, so its command is run all the same, as the agent.
if [ "$name" = sudo ]; then
    while :; do
        case ${1:-} in
        -E | -H | -n | --) shift ;;
        '' | -*) advise && exit 1 ;;
        *) break ;;
        esac
    done
    env "$@" && exit
    code=$?
    case " $* " in
    *' apt '* | *' apt-get '*) ;;
    *) advise ;;
    esac
    exit "$code"
fi

# Only what comes after this script counts, since a wrapper that comes before it may have called it.
real='' rest=${PATH##*/ringwall/bin:}:
while [ -z "$real" ] && [ -n "$rest" ]; do
    [ ! -x "${rest%%:*}/$name" ] || [ "${rest%%:*}" = /ringwall/bin ] || real=${rest%%:*}/$name
    rest=${rest#*:}
done
[ -n "$real" ] || { echo "ringwall: the image has no $name" >&2 && exit 127; }

if [ "$name" = git ]; then
    export LD_PRELOAD="/ringwall/git/settings.so${LD_PRELOAD:+:$LD_PRELOAD}"
    exec "$real" "$@"
fi

"$real" "$@" && exit
code=$? verb='' packages=''
for argument; do
    case $verb:$argument in
    :install | :update | :upgrade) verb=$argument ;;
    install:[a-z0-9]*) packages="${packages:+$packages, }\"$argument\"" ;;
    esac
done
[ -z "$verb" ] || advise "$packages"
exit "$code"
