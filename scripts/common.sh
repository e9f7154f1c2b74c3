# shellcheck shell=bash disable=SC2034 # the variables are for those who source this
# What the scripts share: installing packages, and building. Source it from the top of the tree.
#
# No package that is named here or by a caller may start a service.

BUILD_PACKAGES=(gcc libc6-dev make autoconf automake pkg-config libcjson-dev libzstd-dev zlib1g-dev
    libdw-dev libncurses-dev libmicrohttpd-dev)
BUILD=$(realpath -m "${LUAPROF_BUILD:-build}")

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# A package also counts if another provides it, as pkgconf does for pkg-config.
is_installed() {
    dpkg-query -W -f '${db:Status-Status} ${Package}, ${Provides},\n' |
        awk -v name="$1" '$1 == "installed" && (index($0, " " name ",") || index($0, " " name " (")) {
            found = 1
        } END { exit !found }'
}

missing_from() {
    local package
    for package; do is_installed "$package" || echo "$package"; done
}

apt_get() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@")
    if ((EUID == 0)); then "${command[@]}"; else sudo "${command[@]}"; fi
}

# Recommended packages are left out because some are services.
apt_install() {
    local remedy="as root, run: apt-get update && apt-get install --no-install-recommends $*"
    ((EUID == 0)) || command -v sudo >/dev/null || die "packages are missing and so is sudo; $remedy"
    say "installing $*"
    apt_get update || say "could not update the package lists; trying those at hand"
    apt_get install -y --no-install-recommends --no-remove "$@" >/dev/null ||
        die "could not install the missing packages; $remedy"
}

install_packages() {
    local missing
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian or Ubuntu; going on as if these packages were installed: $*"
        return
    fi
    mapfile -t missing < <(missing_from "$@")
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# For a package that some releases lack, or that would displace an installed one. It asks only
# the package lists at hand, so call it after install_packages, which fetches them.
install_if_possible() {
    local missing
    command -v dpkg-query >/dev/null || return 0
    mapfile -t missing < <(missing_from "$@")
    ((${#missing[@]})) || return 0
    if apt-get --simulate --no-remove install "${missing[@]}" >/dev/null 2>&1; then
        apt_install "${missing[@]}"
    else
        say "going on without ${missing[*]}: not in this release, or in conflict with a package here"
    fi
}

# The tests' and the linters' JavaScript tools. Building needs none of them.
install_node_tools() {
    command -v npm >/dev/null || install_packages nodejs npm
    [[ node_modules/.package-lock.json -nt package-lock.json ]] ||
        npm ci --silent --ignore-scripts --no-audit --no-fund
}

# build_in FOLDER [CONFIGURE-ARGUMENT...]: configures each time, to notice newly installed packages.
build_in() {
    local source=$PWD folder=$1
    shift
    say "building in $folder"
    [[ -x configure ]] || autoreconf --install
    mkdir -p "$folder"
    (cd "$folder" && "$source/configure" --quiet "$@")
    make_in "$folder"
}

make_in() {
    make --silent --no-print-directory -j"$(nproc)" -C "$@"
}
