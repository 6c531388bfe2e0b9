# shellcheck shell=bash
# The nodes of cluster-native.sh. A node is a process, node-init, with namespaces of its own for processes, mounts and
# the network, in which its parts run. Node N has the address 10.99.0.1N and keeps its files in $STATE/nodes/node-N.

NODE_PARTS=(containerd disk-driver kubelet kube-proxy)
# The kubelet and containerd use these whatever they are told, so each node mounts empty ones there.
NODE_PRIVATE_FOLDERS=(/var/lib/kubelet /var/lib/cni)

nodes() { ls "$STATE/nodes" 2>/dev/null || true; }
running_nodes() { local node; for node in $(nodes); do ! running "$node" || echo "$node"; done; }
check_node() { [[ $1 = node-[1-9] && -d $STATE/nodes/$1 ]] || fail "no node is named \"$1\"; there are: $(nodes | xargs)"; }

node_ip() { echo "${HOST_IP%.*}.1${1#node-}"; }
node_mac() { echo "${BRIDGE_MAC%:*}:1${1#node-}"; }
pod_range() { echo "10.244.$((4 * ${1#node-})).0/22"; }
node_ctr() { ctr -a "$STATE/nodes/$1/containerd.sock" -n k8s.io "${@:2}"; }

# entry NODE prints the command that runs another in a node.
entry() {
  running "$1" || fail "$1 is off; start it with \`hack/cluster recover $1\`"
  echo "nsenter --target $(<"$PIDS/$1") --mount --net --uts --pid=/proc/$(<"$PIDS/$1")/ns/pid_for_children"
}

on() {
  local enter; enter=$(entry "$1")
  $enter "${@:2}"
}

# on_each_node FUNCTION ARG... calls FUNCTION NODE ARG... for all the nodes that are on, at the same time.
on_each_node() {
  local node job jobs=() status=0
  for node in $(running_nodes); do
    "$1" "$node" "${@:2}" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=$?; done
  return "$status"
}

write_node_config() {
  local dir=$STATE/nodes/$1
  mkdir -p "$dir"/{cni,kubelet/plugins_registry}
  [ -e "$dir/kubelet.conf" ] || kubeadm_phase kubeconfig kubelet --node-name "$1" --kubeconfig-dir "$dir"
  [ ! -e "$dir/kubelet.yaml" ] || return 0
  cat >"$dir/cni/10-pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$(pod_range "$1")", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  cat >"$dir/containerd.toml" <<TOML
version = 2
root = "$dir/containerd"
grpc.address = "$dir/containerd.sock"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:local"
  restrict_oom_score_adj = true # the machine may lack CAP_SYS_RESOURCE
  disable_hugetlb_controller = true
  cni = {bin_dir = "$RUNTIME/usr/lib/cni", conf_dir = "$dir/cni"}
TOML
  cat >"$dir/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/containerd.sock
authentication: {x509: {clientCAFile: $STATE/pki/ca.crt}}
# Kubelets that share a root delete each other's Pods' cgroups.
cgroupRoot: /belay-$1
podLogsDir: $STATE/log/$1.pods
volumePluginDir: $dir/kubelet/flexvolume
# A disk is neither mounted nor detached before the node's status lists it as in use or free.
nodeStatusUpdateFrequency: 500ms
nodeStatusReportFrequency: 5m
resolvConf: ""
clusterDNS: [$HOST_IP]
clusterDomain: cluster.local
failSwapOn: false
oomScoreAdj: 0
maxPods: 250
kubeAPIQPS: $QPS
kubeAPIBurst: $QPS
eventRecordQPS: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
featureGates: {KubeletInUserNamespace: true}
YAML
}

start_node_part() {
  local dir=$STATE/nodes/$1 command=("$2") enter
  case $2 in
    containerd) command+=(--config "$dir/containerd.toml") ;;
    disk-driver) command=(disks node "$STATE/disks" "$1" "$dir/kubelet/plugins_registry/disks.sock") ;;
    kubelet) command+=(--config "$dir/kubelet.yaml" --kubeconfig "$dir/kubelet.conf" --root-dir "$dir/kubelet"
      --cert-dir "$dir/kubelet/pki" --node-ip "$(node_ip "$1")" --housekeeping-interval 30s) ;;
    kube-proxy) command+=(--kubeconfig "$KUBECONFIG" --cluster-cidr 10.244.0.0/16
      --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0) ;;
  esac
  enter=$(entry "$1")
  # shellcheck disable=SC2086 # It is a command with its arguments.
  spawn "$1.$2" $enter "${command[@]}"
}

# cgroup_trees prints the one tree of cgroup v2, or the several of v1.
cgroup_trees() { awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" {print $2}' /proc/mounts; }

make_cgroups() {
  local tree
  for tree in $(cgroup_trees); do
    mkdir -p "$tree/$1"
    # Under v2 a cgroup has only the controllers that its parent hands down.
    [ "$tree" != /sys/fs/cgroup ] || sed -E 's/[a-z_]+/+&/g' "$tree/cgroup.controllers" >"$tree/cgroup.subtree_control"
    # Under v1 a new cpuset is empty.
    [ ! -e "$tree/cpuset.mems" ] || cp "$tree"/cpuset.{cpus,mems} "$tree/$1"
  done
}

remove_cgroups() {
  local tree
  for tree in $(cgroup_trees); do
    [ ! -d "$tree/$1" ] || await "the processes in $tree/$1 to end" find "$tree/$1" -depth -type d -delete
  done
}

# power_on starts a node as far as its container runtime, and connects it.
power_on() {
  local dir=$STATE/nodes/$1
  if ! running "$1"; then
    inside ip link delete "$1" 2>/dev/null || true # The kernel takes its time to remove an ended node's.
    make_cgroups "belay-$1"
    mkdir -p "${NODE_PRIVATE_FOLDERS[@]}"
    rm -f "$dir/booted"
    spawn "$1" unshare --fork --pid --mount-proc --net --uts "$ROOT/hack/node-init" "$dir" "${NODE_PRIVATE_FOLDERS[@]}"
    await "$1 to boot" test -e "$dir/booted"
    plug_in "$1"
  fi
  inside ip link set "$1" up
  route_services
  start_node_part "$1" containerd
}

# Both ends know each other's hardware address for good. So a packet for a node that is away is lost in silence, as
# in a cloud, where a failed look-up of the address would tell its sender.
plug_in() {
  inside ip -batch - <<IP
link add $1 master nodes type veth peer name eth0 address $(node_mac "$1") netns $(<"$PIDS/$1")
neighbour replace $(node_ip "$1") lladdr $(node_mac "$1") dev nodes
route replace $(pod_range "$1") via $(node_ip "$1")
IP
  on "$1" ip -batch - <<IP
link set lo up
address add $(node_ip "$1")/24 dev eth0
link set eth0 up
neighbour replace $HOST_IP lladdr $BRIDGE_MAC dev eth0
route add default via $HOST_IP
IP
}

# What runs under `exec` reaches Services through the kube-proxy of a node that is connected.
route_services() {
  local node; node=$(inside ip -brief link show up master nodes | awk -F@ 'NR == 1 {print $1}')
  [ -z "$node" ] || inside ip route replace "$SERVICE_RANGE" via "$(node_ip "$node")"
}

await_runtime() { await "containerd on $1" node_ctr "$1" version; }

# join starts the rest of a node's parts, and waits until it takes Pods.
join() {
  local part
  for part in "${NODE_PARTS[@]}"; do start_node_part "$1" "$part"; done
  await "$1's kubelet" healthy "$1" 10248
  await "$1 to register" inside kubectl get "node/$1"
  inside kubectl uncordon "$1" >/dev/null
  inside kubectl wait "node/$1" --for condition=Ready --timeout 3m >/dev/null
  await "$1's kube-proxy" healthy "$1" 10256
}

healthy() { on "$1" curl --fail --silent --noproxy '*' "http://127.0.0.1:$2/healthz"; }

# import_image NODE ARCHIVE leaves out the layers that the node has, which containerd would write and hash again.
import_image() {
  local known
  known=$(comm -12 <(tar -tf "$2" | sort) <(node_ctr "$1" content ls -q | sed 's|^sha256:|blobs/sha256/|' | sort))
  if [ -n "$known" ]; then
    tar --delete --files-from <(echo "$known") -f - <"$2" | node_ctr "$1" images import - >/dev/null
  else
    node_ctr "$1" images import "$2" >/dev/null
  fi
}

partition() {
  running "$1" || return 0
  inside ip link set "$1" down
  route_services
}

# The link goes first, so that no program can report the errors of the disks, or close a connection.
power_off() {
  running "$1" || return 0
  partition "$1"
  disks cut "$STATE/disks" "$PIDS" "$1"
  end "$1"
  remove_cgroups "belay-$1"
}

recover() {
  power_on "$1"
  await_runtime "$1"
  join "$1"
}
