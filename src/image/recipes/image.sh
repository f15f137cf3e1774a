# shellcheck shell=bash
# Installs the default image's packages into a tree, and packs it as out/root.squashfs.
#
# The namespace has one user, so no file can be given to another. fakeroot remembers the owners
# instead, and that is why neither root nor a range in /etc/subuid is needed.

readonly PACKAGES=(
    bash sudo procps psmisc less vim-tiny file jq patch ripgrep bzip2 xz-utils zip unzip
    ca-certificates netbase curl git openssh-client
    python3 python3-pip python3-venv python3-dev python-is-python3 nodejs npm
    gcc g++ make libc6-dev pkgconf
)

# Programs in the tree need the devices, and fakeroot's library at the path that it has outside.
enter_tree() {
    mkdir -p "$1/dev" "$1/proc" "$1${LD_PRELOAD%/*}"
    mount --rbind /dev "$1/dev"
    mount --rbind /proc "$1/proc"
    cp "$LD_PRELOAD" "$1$LD_PRELOAD"
}

leave_tree() {
    umount --lazy "$1"/{dev,proc}
    rm "$1$LD_PRELOAD"
}

add_user() {
    chroot "$1" useradd --uid 1000 --user-group --create-home --shell /bin/bash user
    echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >"$1/etc/sudoers.d/user"
    chmod 0440 "$1/etc/sudoers.d/user"
}

add_comforts() {
    chroot "$1" update-alternatives --install /usr/bin/vim vim /usr/bin/vim.tiny 10
    # A sandbox is as disposable as a virtual environment, so pip may install outside one.
    printf '%s\n' '[global]' 'break-system-packages = true' 'root-user-action = ignore' \
        'disable-pip-version-check = true' >"$1/etc/pip.conf"
}

forget_host() {
    echo sandbox >"$1/etc/hostname"
    printf '%s\n' '127.0.0.1 localhost' '127.0.1.1 sandbox' '::1 localhost ip6-localhost' \
        >"$1/etc/hosts"
    rm -rf "$1"/etc/{resolv.conf,apt/sources.list,apt/sources.list.d/*} "$1"/dev/*
    find "$1/var/log" -type f -delete
    : >"$1/etc/resolv.conf"
    cat >"$1/etc/apt/sources.list" <<END
deb $PUBLIC_MIRROR $SUITE main
deb $PUBLIC_MIRROR $SUITE-updates main
deb $PUBLIC_SECURITY_MIRROR $SUITE-security main
END
}

make_image() {
    set -euo pipefail
    cp "$(ldd /bin/true | grep -o '/[^ ]*/libfakeroot[^ ]*')" libfakeroot.so
    export LD_PRELOAD=$PWD/libfakeroot.so
    unset LD_LIBRARY_PATH

    step "Downloading and installing Debian's base system"
    # shellcheck disable=SC2016 # mmdebstrap gives each hook the tree as $1
    mmdebstrap --mode=root --variant=apt --verbose --skip=chroot/mount \
        --include="${PACKAGES[*]}" --aptopt="$PWD/apt.conf" \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/info/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-include=/usr/share/doc/*/copyright' \
        --dpkgopt='path-include=/usr/share/man/man[1-8]' --dpkgopt=force-unsafe-io \
        --extract-hook="$(declare -f enter_tree)"'; enter_tree "$1"' \
        --essential-hook='echo "step: Downloading and installing Python, Node, gcc and the rest"' \
        "$SUITE" tree - <sources.list

    step "Packing the image"
    add_user tree
    add_comforts tree
    leave_tree tree
    forget_host tree
    rm -f tree/etc/apt/apt.conf.d/99mmdebstrap
    mkdir out
    tar --create --directory=tree --numeric-owner --sort=name . |
        tar2sqfs --quiet --no-skip --compressor lz4 --block-size 32K out/root.squashfs
}

FAKEROOTDONTTRYCHOWN=1 fakeroot bash -c "$(declare -p SUITE PACKAGES "${!PUBLIC_@}"; declare -f); make_image"
