# shellcheck shell=bash
# What the two checks of aarch64 share. Source it from the top of the tree, after common.sh.
# Debian's arm64 packages are unpacked into the build folder; the system's architectures stay.

SYSROOT=$BUILD/aarch64-sysroot
LIBRARIES=("${LIBRARY_PACKAGES[@]}" libc6-dev musl-dev liblua5.{1-0,4}-dev libluajit-5.1-dev)

# With package lists of its own, as if nothing were installed, and without the system's hooks.
# APT_SOURCES may name a list of sources to use in place of the system's.
apt_for_arm64() {
    mkdir -p "$WORK"/apt/{lists,archives}/partial
    touch "$WORK/apt/status"
    cat >"$WORK/apt/config" <<END
#clear APT::Architectures;
#clear APT::Update;
APT { Architecture "arm64"; Architectures { "arm64"; }; Sandbox::User "$(id -un)"; };
Dir { State "$WORK/apt"; State::status "$WORK/apt/status"; Cache "$WORK/apt"; };
${APT_SOURCES:+Dir::Etc { SourceList \"$APT_SOURCES\"; SourceParts \"/dev/null\"; \};}
END
    apt-get -qq -c "$WORK/apt/config" "$@"
}

# unpack_for_arm64 FOLDER PACKAGE...: with all that they need.
unpack_for_arm64() {
    local folder=$1 package link
    shift
    rm -rf "$WORK"/{apt,unpacked}
    apt_for_arm64 update || say "could not fetch every package list; trying those at hand"
    apt_for_arm64 install -y --download-only --no-install-recommends "$@"
    for package in "$WORK"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$WORK/unpacked"; done
    find "$WORK/unpacked" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$WORK/unpacked$(readlink "$link")" "$link"
    done
    mv "$WORK/unpacked" "$folder"
}

# Builds the release that unpack_release has left as $WORK/build, and installs it in $WORK/prefix.
cross_build() {
    [[ -d $SYSROOT ]] || unpack_for_arm64 "$SYSROOT" "${LIBRARIES[@]}"
    (
        cd "$WORK/luaprof" || exit
        export PKG_CONFIG_SYSROOT_DIR=$SYSROOT
        export PKG_CONFIG_LIBDIR=$SYSROOT/usr/lib/aarch64-linux-gnu/pkgconfig:$SYSROOT/usr/share/pkgconfig
        build_in "$WORK/build" --host=aarch64-linux-gnu --prefix="$WORK/prefix" --enable-werror \
            --disable-dependency-tracking CC="aarch64-linux-gnu-gcc --sysroot=$SYSROOT" \
            CFLAGS="-O2 -mbranch-protection=standard" PKG_CONFIG=pkg-config
        make_in "$WORK/build" install >/dev/null
    )
}
