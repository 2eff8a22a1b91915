# shellcheck shell=sh
# locales.sh NAME...: prints a line with those of the locales that the image has or can compile. If it
# has compiled any, the archive that has them follows.
top=$(mktemp -d)
archive=/usr/lib/locale/locale-archive
for name; do
    if [ "$(LC_ALL=$name locale charmap 2> /dev/null)" != UTF-8 ]; then
        mkdir -p "$top${archive%/*}"
        [ -e "$top$archive" ] || [ ! -e "$archive" ] || cp "$archive" "$top$archive"
        source=$(echo "$name" | sed 's/\.[^@]*//')
        localedef --prefix "$top" -i "$source" -f UTF-8 "$name" >&2 || continue
        compiled=yes
    fi
    printf '%s ' "$name"
done
echo
[ -z "${compiled:-}" ] || cat "$top$archive"
