# shellcheck shell=bash
# What every recipe starts with: where Debian comes from. A recipe runs as root of a user namespace,
# works in the current folder, leaves its result in out/, and reports each step on a line of its own.
set -euo pipefail
umask 022

readonly SUITE=trixie
readonly KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
readonly PUBLIC_MIRROR=http://deb.debian.org/debian
readonly PUBLIC_SECURITY_MIRROR=http://deb.debian.org/debian-security

step() {
    echo "step: $*"
}

# The first of the host's apt sources whose release has the label $1, else $2.
host_mirror() {
    local label uri
    # shellcheck disable=SC2016 # apt expands these
    while read -r label uri; do
        if [[ $label == "$1" && $uri =~ ^(http|mirror) ]]; then
            echo "$uri"
            return
        fi
    done < <(apt-get indextargets --format '$(LABEL) $(REPO_URI)')
    echo "$2"
}

# The host's proxy, certificates and mirror passwords, but none of its hooks, pins or trust.
host_apt_settings() {
    local logins more_logins
    apt-config dump --no-empty Acquire::http Acquire::https
    eval "$(apt-config shell logins Dir::Etc::netrc/f more_logins Dir::Etc::netrcparts/d)"
    echo "Dir::Etc::netrc \"$logins\"; Dir::Etc::netrcparts \"$more_logins\";"
}

cat >apt.conf <<END
$(host_apt_settings)
Acquire::Languages "none";
Acquire::Retries "2";
APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
END

cat >sources.list <<END
deb [signed-by=$KEYRING] $(host_mirror Debian $PUBLIC_MIRROR) $SUITE main
deb [signed-by=$KEYRING] $(host_mirror Debian-Security $PUBLIC_SECURITY_MIRROR) $SUITE-security main
END
unset APT_CONFIG
