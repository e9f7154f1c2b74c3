#!/bin/sh
# Prints the C source of the live page: the viewer, with live.html, live.css and live.js added.
# Usage: live.sh PAGE STYLE SCRIPT...
set -eu
page=$1 style=$2
shift 2
viewer=$(dirname "$page")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

sed -e "s/default-src 'none';/& connect-src 'self';/" -e "/<\/main>/r $viewer/live.html" "$page" \
    >"$work/page"
cat "$style" "$viewer/live.css" >"$work/style"
sh "$viewer/embed.sh" "$work/page" "$work/style" "$@" "$viewer/live.js" >"$work/source"
sed 's/lp_page_/lp_live_page_/' "$work/source"
