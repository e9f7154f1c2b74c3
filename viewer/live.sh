#!/bin/sh
# Prints the C source of the live page: the viewer, with live.html and its style and scripts added.
# Usage: live.sh PAGE FILE...
set -eu
page=$1
shift
viewer=$(dirname "$page")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

sed -e "s/default-src 'none';/& connect-src 'self';/" -e "/<\/main>/r $viewer/live.html" "$page" \
    >"$work/page"
sh "$viewer/embed.sh" "$work/page" "$@" "$viewer/live.css" "$viewer/console.js" "$viewer/live.js" \
    >"$work/source"
sed 's/lp_page_/lp_live_page_/' "$work/source"
