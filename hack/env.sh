# shellcheck shell=bash disable=SC2034
# What the scripts in hack/ share. Source it.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
KUBERNETES_VERSION=1.34.3
export PATH=$ROOT/bin:$PATH CGO_ENABLED=0

# PostgreSQL will not run as root, so root's cache is where another user can read it.
if [ "$EUID" = 0 ]; then
  CACHE=${BELAY_CACHE:-/var/cache/belay}
else
  CACHE=${BELAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/belay}
fi

if [ "$EUID" = 0 ] && [ -e /etc/debian_version ]; then
  CLUSTER=${BELAY_CLUSTER:-native}
else
  CLUSTER=${BELAY_CLUSTER:-kind}
fi

fail() { echo "${0##*/}: $*" >&2; exit 1; }

# debian_packages NAME... installs those that are missing. It only adds: where apt would have to remove or replace
# a package that is installed, it stops and names that package.
debian_packages() {
  local name missing=() changed
  for name in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null | grep -qx installed || missing+=("$name")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$EUID" = 0 ] || fail "install these Debian packages first: ${missing[*]}"
  apt-get update -qq || true # One unreachable source need not stop the installation.

  local install=(apt-get install -y -q --no-install-recommends -o APT::Get::AutomaticRemove=false "${missing[@]}")
  # A simulation prints "Remv NAME" for a removal, and "Inst NAME [OLD VERSION]" for a replacement.
  changed=$("${install[@]}" --simulate | awk '/^(Remv|Purg) |^Inst [^ ]+ \[/ {print $2}' | xargs) ||
    fail "apt cannot install ${missing[*]}"
  [ -z "$changed" ] ||
    fail "installing ${missing[*]} would remove or replace $changed, so nothing was changed; install them yourself"
  echo "${0##*/}: installing ${missing[*]}" >&2
  # Without NEEDRESTART_SUSPEND, Ubuntu restarts the machine's services after an installation.
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 "${install[@]}" --no-remove >&2
}

# unpack_debian_packages FOLDER NAME... puts the packages' files in FOLDER without installing them, so that they
# conflict with nothing and start no service.
unpack_debian_packages() (
  local folder=$1 work package; shift
  [ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ] || return 0
  echo "${0##*/}: unpacking $* into $folder" >&2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  apt-get update -qq || true
  cd "$work" || exit
  # apt's own user cannot write to this folder, and would warn of that.
  apt-get download -qq -o APT::Sandbox::User=root "$@" || fail "cannot download $*"
  mkdir -p "$folder"
  for package in *.deb; do dpkg-deb --extract "$package" "$folder"; done
  echo "$*" >"$folder/packages"
)
