#!/bin/sh
# Prints the C source of the page, from its files. Usage: embed.sh PAGE FILE...
# The files are style sheets and scripts.
#
# The scripts are modules, so that they can be checked. Here they are joined into one, in the order
# given, without their imports and exports, so no two may declare one name at the top level.
set -eu
page=$1
shift

# join_files SUFFIX FILE...
join_files() {
    suffix=$1
    shift
    for file; do
        case $file in *"$suffix") cat "$file" ;; esac
    done
}

as_array() {
    echo "extern const char $1[];"
    echo "const char $1[] ="
    od -An -v -tx1 | sed 's/ /\\x/g; s/.*/"&"/'
    echo ';'
}

{
    sed '/<!-- style -->/,$d' "$page"
    echo '<style>' && join_files .css "$@" && echo '</style>'
    sed '1,/<!-- style -->/d; /<!-- data -->/,$d' "$page"
} | as_array lp_page_head

{
    echo '<script type="module">'
    join_files .js "$@" | sed '/^import .*;$/d; /^import /,/;$/d; s/^export //'
    echo '</script>'
    sed '1,/<!-- data -->/d' "$page"
} | as_array lp_page_tail
