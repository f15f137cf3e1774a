# shellcheck shell=bash
# Installs the default image's packages into a tree, and packs it as out/root.squashfs.
#
# The namespace has one user, so that neither root nor a range in /etc/subuid is needed. In it chown
# does nothing, and the few files that have another owner get it when the tree is packed.

readonly PACKAGES=(
    bash sudo mount procps psmisc less vim-tiny file jq patch ripgrep bzip2 xz-utils zip unzip
    ca-certificates netbase curl git openssh-client
    python3 python3-pip python3-venv python3-dev python-is-python3 nodejs npm
    gcc g++ make libc6-dev pkgconf
    python3-matplotlib python3-munkres # without the second, the first would bring all of SciPy
)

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
    # Else each sandbox's first figure would wait for a list of the fonts.
    chroot "$1" env -i HOME=/home/user /usr/bin/python3 -c 'import matplotlib.font_manager'
}

forget_host() {
    echo sandbox >"$1/etc/hostname"
    printf '%s\n' '127.0.0.1 localhost' '127.0.1.1 sandbox' '::1 localhost ip6-localhost' \
        >"$1/etc/hosts"
    rm -f "$1"/etc/{resolv.conf,apt/sources.list.d/*,apt/apt.conf.d/99mmdebstrap}
    find "$1/var/log" -type f -delete
    : >"$1/etc/resolv.conf"
    cat >"$1/etc/apt/sources.list" <<END
deb $PUBLIC_MIRROR $SUITE main
deb $PUBLIC_MIRROR $SUITE-updates main
deb $PUBLIC_SECURITY_MIRROR $SUITE-security main
END
}

# Runs under fakeroot, which shows tar the owners that the tree cannot hold.
pack_tree() {
    chown -R 1000:1000 tree/home/user
    while read -r group files; do
        gid=$(grep "^$group:" tree/etc/group | cut -d: -f3)
        for file in $files; do
            chgrp "$gid" "tree/$file"
        done
    done <<END
mail var/mail
shadow etc/shadow etc/shadow- etc/gshadow etc/gshadow-
shadow usr/bin/chage usr/bin/expiry usr/sbin/unix_chkpwd
_ssh usr/bin/ssh-agent
END
    tar --create --directory=tree --numeric-owner --sort=name .
}

step "Downloading and installing Debian's base system"
# shellcheck disable=SC2016 # mmdebstrap gives each hook the tree as $1
mmdebstrap --mode=root --variant=apt --verbose --skip=chroot/mount \
    --include="${PACKAGES[*]}" --aptopt="$PWD/apt.conf" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-include=/usr/share/man/man[1-8]' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/info/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt=force-unsafe-io \
    --extract-hook='mount --rbind /dev "$1/dev" && mount --rbind /proc "$1/proc"' \
    --essential-hook='echo "step: Downloading and installing Python, Node, gcc and the rest"' \
    "$SUITE" tree - <sources.list
add_user tree
add_comforts tree
umount --lazy tree/dev tree/proc
forget_host tree

step "Packing the image"
mkdir out
fakeroot bash -ec "$(declare -f pack_tree); pack_tree" |
    tar2sqfs --quiet --no-skip --compressor lz4 --block-size 32K out/root.squashfs
