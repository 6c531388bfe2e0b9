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

# debian_packages NAME... installs those that are missing.
debian_packages() {
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" = $# ] && return
  [ "$EUID" = 0 ] || fail "install these Debian packages first: $*"
  echo "${0##*/}: installing $*" >&2
  apt-get update -qq || true # One unreachable source need not stop the installation.
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}
