# shellcheck shell=bash
# The cluster of hack/cluster as plain processes, for a Debian or Ubuntu machine. It needs no Docker engine and no
# image registry. Needs root.
#
# The control plane runs in a network namespace that has no route out. A bridge there joins the nodes, which
# cluster-node.sh makes, and routes between their Pods.

STATE=/var/lib/belay-cluster
# This has a file with the id of each process that was started, named PART, NODE or NODE.PART.
PIDS=/run/belay-cluster
NETNS=/run/netns/belay
BRIDGE_MAC=02:00:0a:63:00:01
SERVICE_RANGE=10.96.0.0/16
QPS=1000
CONTROL_PARTS=(etcd kube-apiserver kube-controller-manager kube-scheduler coredns disk-controller)
export KUBECONFIG=$STATE/kubernetes/super-admin.conf KUBECACHEDIR=$STATE/kubectl-cache

# The cluster has a container runtime of its own. Installed, Debian's would displace Docker's packages.
RUNTIME=$CACHE/container-runtime
PATH=$RUNTIME/usr/bin:$RUNTIME/usr/sbin:$RUNTIME/bin:$PATH

# shellcheck source=hack/cluster-node.sh
source "$ROOT/hack/cluster-node.sh"

inside() { nsenter --net=$NETNS "$@"; }

await() {
  local what=$1 deadline=$((SECONDS + 180)); shift
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || fail "gave up waiting for $what; logs are in $STATE/log"
    sleep 0.2
  done
}

install_packages() {
  debian_packages iptables iproute2 conntrack libseccomp2 procps e2fsprogs
  unpack_debian_packages "$RUNTIME" containerd runc containernetworking-plugins busybox-static
}

install_tools() {
  "$ROOT/hack/tools" kubernetes etcd coredns
  install_packages
  go build -C "$ROOT" -buildvcs=false -o bin/disks ./hack/disks
}

make_network() {
  ip netns add "${NETNS##*/}"
  # Each node sends all its Pods' traffic here, and must not be told of a shorter way.
  inside sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,default}.send_redirects=0
  # The default route is a dead end.
  inside ip -batch - <<IP
link set lo up
link add nodes address $BRIDGE_MAC type bridge
address add $HOST_IP/24 dev nodes
link set nodes up
route add default dev nodes
IP
}

write_config() {
  mkdir -p "$STATE"/{log,kubernetes,disks,nodes}
  cat >"$STATE/kubeadm.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $HOST_IP}
nodeRegistration: {name: control-plane, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$KUBERNETES_VERSION
certificatesDir: $STATE/pki
encryptionAlgorithm: ECDSA-P256
YAML
  kubeadm_phase certs all
  kubeadm_phase kubeconfig all --kubeconfig-dir "$STATE/kubernetes"
  printf 'cluster.local {\n bind %s\n kubernetes cluster.local {\n  kubeconfig %s %s\n }\n}\n' \
    "$HOST_IP" "$KUBECONFIG" kubernetes-super-admin@kubernetes >"$STATE/Corefile"
}

kubeadm_phase() { inside kubeadm init phase "$@" --config "$STATE/kubeadm.yaml" >/dev/null; }

# spawn NAME CMD... starts a process, unless the one of that name is running.
spawn() {
  local name=$1; shift
  running "$name" && return
  mkdir -p "$PIDS"
  # It outlives the caller, so it gets none of the caller's environment or open files (locks, pipes).
  (
    for fd in /proc/"$BASHPID"/fd/*; do fd=${fd##*/}; [ "$fd" -le 2 ] || exec {fd}>&-; done
    exec env -i --chdir / PATH="$PATH" setsid "$@"
  ) >>"$STATE/log/$name.log" 2>&1 </dev/null &
  echo $! >"$PIDS/$name"
  disown
}

# The command line is checked because a stale file's id may be another process's by now.
running() { [ -f "$PIDS/$1" ] && grep -qs "$STATE" "/proc/$(<"$PIDS/$1")/cmdline"; }

# end NAME kills a process that spawn started.
end() {
  local pid child
  if running "$1"; then
    pid=$(<"$PIDS/$1")
    # A node and its parts are each the child of a process that only waits for them.
    [[ $1 != node-* ]] || child=$(pgrep --parent "$pid") || true
    kill -9 "${child:-$pid}" 2>/dev/null || true
    while running "$1"; do sleep 0.05; done
  fi
  rm -f "$PIDS/$1"
}

start_control_part() {
  local pki=$STATE/pki conf=$STATE/kubernetes command=("$1")
  case $1 in
    etcd) command+=(--data-dir "$STATE/etcd" --{listen,advertise}-client-urls=http://127.0.0.1:2379) ;;
    kube-apiserver) command+=(--etcd-servers http://127.0.0.1:2379 --advertise-address "$HOST_IP"
      --service-cluster-ip-range "$SERVICE_RANGE" --authorization-mode 'Node,RBAC' --allow-privileged
      --enable-admission-plugins 'NodeRestriction,OwnerReferencesPermissionEnforcement'
      --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key"
      --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key"
      --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc
      --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key") ;;
    kube-controller-manager) command+=(--kubeconfig "$conf/controller-manager.conf" --leader-elect=false --secure-port 0
      --use-service-account-credentials --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key"
      --kube-api-qps "$QPS" --kube-api-burst "$QPS" --pvclaimbinder-sync-period 2s) ;;
    kube-scheduler) command+=(--kubeconfig "$conf/scheduler.conf" --leader-elect=false --secure-port 0
      --kube-api-qps "$QPS" --kube-api-burst "$QPS") ;;
    coredns) command+=(-conf "$STATE/Corefile") ;;
    disk-controller) command=(env KUBECONFIG="$KUBECONFIG" disks controller "$STATE/disks" "$PIDS") ;;
  esac
  spawn "$1" nsenter --net=$NETNS "${command[@]}"
}

# processes PART [NODE] prints the names of a part's processes. Without NODE, it takes each node that is on.
processes() {
  local node
  if [[ " ${CONTROL_PARTS[*]} " = *" $1 "* ]]; then
    echo "$1"
  elif [[ " ${NODE_PARTS[*]} " = *" $1 "* ]]; then
    [ -z "${2:-}" ] || check_node "$2"
    for node in ${2:-$(running_nodes)}; do echo "$node.$1"; done
  else
    fail "no part is named \"$1\"; there are: ${CONTROL_PARTS[*]} ${NODE_PARTS[*]}"
  fi
}

start() {
  local names name; names=$(processes "$@")
  for name in $names; do
    if [ "$name" = "$1" ]; then start_control_part "$1"; else start_node_part "${name%.*}" "$1"; fi
  done
}

stop() {
  local names name; names=$(processes "$@")
  for name in $names; do end "$name"; done
}

load() {
  local node
  for node in $(nodes); do
    running "$node" || echo "cluster: $node is off, and does not get this image" >&2
  done
  on_each_node import_image "$1"
}

run() {
  [ -e $NETNS ] || fail "the cluster is not running; start it with \`make up\`"
  exec nsenter --net=$NETNS "$@"
}

base_images() {
  local files; files=$(mktemp -d); chmod 755 "$files"
  mkdir -m 755 "$files/bin"; mkdir -m 1777 "$files/tmp"; cp "$(type -P busybox)" "$files/bin"
  for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$files/bin/$applet"; done
  printf '#!/bin/sh\nexec sleep inf\n' >"$files/pause"; chmod 755 "$files/pause"
  image localhost/busybox:local "$files"
  image localhost/pause:local "$files" /pause
  rm -r "$files"
}

# A kubelet ends the Pods that it does not know, and the machine's own would find this cluster's in the cgroups.
refuse_other_kubelet() {
  local pods
  for pods in /var/lib/kubelet/pods /var/lib/k0s/kubelet/pods /var/snap/microk8s/common/var/lib/kubelet/pods; do
    [ -z "$(ls -A $pods 2>/dev/null)" ] ||
      fail "this machine is a Kubernetes node already ($pods has Pods); set BELAY_CLUSTER=kind, which needs Docker"
  done
}

create_objects() {
  inside kubectl create --validate=false -f - >/dev/null <<YAML
{apiVersion: v1, kind: List, items: [
 {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: apiserver-to-kubelet},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"},
  subjects: [{kind: User, name: kube-apiserver-kubelet-client}]},
 {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disks.belay.dev}, spec: {attachRequired: true}},
 {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: disks.belay.dev,
  metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}]}
YAML
}

up() {
  local part number node
  refuse_other_kubelet
  install_tools
  if ! [[ -e $STATE/created && -d $STATE/nodes && -e $NETNS ]]; then
    down; make_network; write_config
  fi
  start etcd
  start kube-apiserver
  for number in $(seq "$NODE_COUNT"); do write_node_config "node-$number"; done
  for node in $(nodes); do power_on "$node"; done
  on_each_node await_runtime
  [ "$(cat "$STATE/nodes-with-images" 2>/dev/null)" = "$(nodes)" ] || { base_images; nodes >"$STATE/nodes-with-images"; }

  await "the API server" inside kubectl get --raw /readyz
  [ -e "$STATE/created" ] || { create_objects; touch "$STATE/created"; }
  for part in "${CONTROL_PARTS[@]}"; do start "$part"; done
  on_each_node join
  await "the default ServiceAccount" inside kubectl get serviceaccount default
}

# A checkout from before there were several nodes kept its one node's runtime, mounts and cgroups in the machine's own
# namespaces.
remove_single_node_cluster() {
  local PIDS=$STATE/pid ctr=(ctr -a "$STATE/containerd.sock" -n k8s.io) file
  end kubelet
  # Containers outlive containerd, and only it can end them.
  spawn containerd containerd --config "$STATE/containerd.toml"
  await containerd "${ctr[@]}" version
  "${ctr[@]}" tasks ls -q | xargs -r -n1 -P8 "${ctr[@]}" tasks rm -f >/dev/null 2>&1 || true
  for file in "$PIDS"/*; do end "${file##*/}"; done
  awk -v dir="$STATE/" 'index($2, dir) == 1 {print $2}' /proc/mounts | sort -r | xargs -r umount -l
  remove_cgroups kubepods
}

disks_are_free() { ! grep -qs "^$STATE/" /sys/block/loop*/loop/backing_file; }

down() {
  local name number
  [ ! -e "$STATE/containerd.toml" ] || remove_single_node_cluster
  # A node's mounts, network and processes end with its first process.
  for number in {1..9}; do end "node-$number"; remove_cgroups "belay-node-$number"; done
  for name in "${CONTROL_PARTS[@]}"; do end "$name"; done
  await "the disks' loop devices to be freed" disks_are_free
  ip netns del "${NETNS##*/}" 2>/dev/null || true
  rm -rf "$STATE" "$PIDS"
  rmdir "${NODE_PRIVATE_FOLDERS[@]}" 2>/dev/null || true # They stay if the machine has files of its own there.
}

signal() {
  local id=${2#containerd://} node
  for node in $(running_nodes); do
    [ ! -d "$STATE/nodes/$node/containerd/io.containerd.grpc.v1.cri/containers/$id" ] ||
      { node_ctr "$node" tasks kill --all --signal "$1" "$id"; return; }
  done
  fail "no node that is on has the container \"$id\""
}
