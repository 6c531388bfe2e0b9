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
  docker network inspect belay >/dev/null 2>&1 || docker network create --subnet "${HOST_IP%.*}.0/24" --gateway "$HOST_IP" belay
  kind_config | kind create cluster --config - --wait 5m
}

# The control plane's node takes no Pods unless it is the only one.
kind_config() {
  printf 'apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes:\n- role: control-plane\n'
  [ "$NODE_COUNT" -gt 1 ] || return 0
  for _ in $(seq "$NODE_COUNT"); do echo "- role: worker"; done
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

# Each node is a container of the same name.
check_node() { kind get nodes | grep -x "$1" >/dev/null || fail "no node is named \"$1\"; there are: $(kind get nodes | xargs)"; }
on() { docker exec "$@"; }
partition() { drop_rules "$1" --insert; }
power_off() { docker kill "$1" >/dev/null; }

drop_rules() {
  on "$1" iptables --wait --table raw "$2" PREROUTING --in-interface eth0 --jump DROP
  on "$1" iptables --wait --table mangle "$2" POSTROUTING --out-interface eth0 --jump DROP
}

recover() {
  docker start "$1" >/dev/null
  drop_rules "$1" --delete 2>/dev/null || true # They are there only after a partition.
  kubectl uncordon "$1" >/dev/null
  kubectl wait "node/$1" --for condition=Ready --timeout 2m >/dev/null
}
