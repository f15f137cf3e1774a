# shellcheck shell=bash
# Unpacks Debian's kernel into out/vmlinux and out/modules/, and runs nothing from its package.

# ext4 asks for crc32c only when it mounts, so no dependency names it.
readonly MODULES=(virtio_mmio virtio_blk virtio_console squashfs overlay crc32c_generic ext4 9pnet_fd 9p)

private_apt() {
    APT_CONFIG=$PWD/apt.conf "$@"
}

fetch_package() {
    mkdir -p apt/etc/apt/{apt.conf.d,preferences.d} apt/var/{cache/apt,lib/apt/lists/partial}
    cp sources.list apt/etc/apt/
    echo "Dir \"$PWD/apt\"; Dir::State::status \"/dev/null\";" >>apt.conf
    private_apt apt-get update

    local package
    package=$(private_apt apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: //p')
    step "Downloading $package"
    private_apt apt-get download "$package"
}

# The unsigned number of $3 bytes at offset $2 of file $1.
number_at() {
    od --address-radix=n --skip-bytes="$2" --read-bytes="$3" --format="u$3" "$1"
}

# The x86 boot protocol tells where a bzImage keeps the compressed ELF, which its size follows.
unpack_elf() {
    local start length
    start=$((($(number_at "$1" 0x1f1 1) + 1) * 512 + $(number_at "$1" 0x248 4)))
    length=$(($(number_at "$1" 0x24c 4) - 4))
    dd if="$1" iflag=skip_bytes,count_bytes skip=$start count=$length bs=1M status=none |
        zstd --decompress >out/vmlinux
}

# Adds a module after those that it needs. Dashes and underscores in its name are the same.
declare -A added=()
add_module() {
    local name=${1//-/_} file need
    file=${name//_/[-_]}.ko
    if [[ -v added[$name] ]] || grep -q "/$file\$" package/usr/lib/modules/*/modules.builtin; then
        return
    fi
    file=$(find package/usr/lib/modules -name "$file.xz")
    zstd --decompress --stdout "${file:?the kernel has no module $name}" >"$name.ko"
    for need in $(sed -zn 's/^depends=//p' "$name.ko" | tr ',\0' '  '); do
        add_module "$need"
    done
    added[$name]=1
    mv "$name.ko" "out/modules/$(printf %02d ${#added[@]})-$name.ko"
}

step "Looking for Debian's kernel"
fetch_package

step "Unpacking the kernel"
dpkg-deb --extract linux-image-*.deb package
mkdir -p out/modules
unpack_elf package/boot/vmlinuz-*
for module in "${MODULES[@]}"; do
    add_module "$module"
done
