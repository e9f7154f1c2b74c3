# shellcheck shell=bash disable=SC2034 # the variables are for those who source this
# What the scripts share: installing packages, and building. Source it from the top of the tree.
#
# No package that is named here or by a caller may start a service.

LIBRARY_PACKAGES=(libcjson-dev libzstd-dev zlib1g-dev libdw-dev libncurses-dev libmicrohttpd-dev)
BUILD_PACKAGES=(gcc libc6-dev make autoconf automake pkg-config "${LIBRARY_PACKAGES[@]}")
TEST_PACKAGES=("${BUILD_PACKAGES[@]}" check python3 g++ linux-perf wrk curl musl-tools
    lua5.{1,2,3,4} liblua5.1-0-dev liblua5.{2,3,4}-dev lua-{socket,cqueues,luv,lpeg})
LINT_PACKAGES=(git clang-format clang-tidy shellcheck lua-check mandoc libzydis-dev)
RELEASE_PACKAGES=(git clang libclang-rt-dev)
PACKAGE_PACKAGES=(build-essential debhelper lintian)
AARCH64_PACKAGES=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
BUILD=$(realpath -m "${LUAPROF_BUILD:-build}")

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# A package also counts if another provides it, as pkgconf does for pkg-config.
missing_from() {
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | tr -d , |
        awk -v wanted="$*" '$1 == "installed" { for (i = 2; i <= NF; i++) found[$i] } END {
            count = split(wanted, names)
            for (i = 1; i <= count; i++) if (!(names[i] in found)) print names[i]
        }'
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

# Unpacks the release archive of the configured build as $WORK/luaprof. Any user can read $WORK,
# and it goes when the script ends.
unpack_release() {
    WORK=$(mktemp -d --tmpdir luaprof-release.XXXXXX)
    trap 'chmod -R u+w "$WORK"; rm -rf "$WORK"' EXIT
    chmod 755 "$WORK"
    [[ -f $BUILD/Makefile ]] || build_in "$BUILD"
    make_in "$BUILD" dist distdir="${WORK##*/}"
    mkdir "$WORK/luaprof"
    tar -xzf "$BUILD/${WORK##*/}.tar.gz" -C "$WORK/luaprof" --strip-components=1
    rm "$BUILD/${WORK##*/}.tar.gz"
}
