# shellcheck shell=bash
# The cluster of hack/cluster in kind, for a machine with a Docker engine. No automated test covers this file.

export KUBECONFIG=$CACHE/kind.kubeconfig KIND_CLUSTER_NAME=belay KIND_EXPERIMENTAL_DOCKER_NETWORK=belay

up() {
  docker info >/dev/null 2>&1 || fail "the local cluster needs a Docker engine, or root on Debian or Ubuntu"
  "$ROOT/hack/tools" kind kubernetes
  if kind get clusters 2>/dev/null | grep -qx belay; then
    [ -e "$KUBECONFIG" ] || fail "kind has a cluster named belay that this script did not make; it is left as it is"
    return
  fi
  touch "$KUBECONFIG"
  docker network inspect belay >/dev/null 2>&1 || docker network create --subnet "${NODE_IP%.*}.0/24" --gateway "$NODE_IP" belay
  kind create cluster --wait 5m
}

down() {
  [ -e "$KUBECONFIG" ] || return 0 # Without it, a cluster or a network of this name is somebody else's.
  "$ROOT/hack/tools" kind
  kind delete cluster
  docker network rm --force belay
  rm -f "$KUBECONFIG"
}

run() { exec "$@"; }
load() { kind load image-archive "$1"; }
start() { fail "only the native cluster can stop and start its parts"; }
stop() { start; }
signal() { start; }
