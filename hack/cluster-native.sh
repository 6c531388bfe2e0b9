# shellcheck shell=bash
# The cluster of hack/cluster as plain processes, for a Debian or Ubuntu machine. It needs no Docker engine and no
# image registry. It lives in its own network namespace, which has no route out. Needs root.

STATE=/var/lib/belay-cluster
NETNS=/run/netns/belay
QPS=1000
PARTS=(etcd kube-apiserver containerd kube-controller-manager kube-scheduler kubelet kube-proxy coredns provisioner)
export KUBECONFIG=$STATE/kubernetes/super-admin.conf KUBECACHEDIR=$STATE/kubectl-cache

# The cluster has a container runtime of its own. Installed, Debian's would displace Docker's packages.
RUNTIME=$CACHE/container-runtime
PATH=$RUNTIME/usr/bin:$RUNTIME/usr/sbin:$RUNTIME/bin:$PATH

# The kubelet sets these for the whole machine when it starts.
KERNEL_SETTINGS=(vm.overcommit_memory vm.panic_on_oom kernel.panic kernel.panic_on_oops kernel.keys.root_max{keys,bytes})

# `ip netns exec` would remount /sys and hide the cgroups from the kubelet.
inside() { nsenter --net=$NETNS "$@"; }
ctr() { command ctr -a "$STATE/containerd.sock" -n k8s.io "$@"; }

await() {
  local what=$1; shift
  for _ in $(seq 480); do "$@" >/dev/null 2>&1 && return; sleep 0.25; done
  fail "gave up waiting for $what; logs are in $STATE/log"
}

install_packages() {
  debian_packages iptables iproute2 conntrack libseccomp2 procps
  unpack_debian_packages "$RUNTIME" containerd runc containernetworking-plugins busybox-static
}

install_tools() {
  "$ROOT/hack/tools" kubernetes etcd coredns
  install_packages
  go build -C "$ROOT" -o bin/provisioner ./hack/provisioner
}

make_network() {
  ip netns add "${NETNS##*/}"
  inside ip link set lo up
  inside ip link add node0 type bridge
  inside ip addr add "$NODE_IP/24" dev node0
  inside ip link set node0 up
  inside ip route add default dev node0 # a dead end, so that Service addresses are routable
  inside sysctl -qw net.ipv4.ip_forward=1
}

write_config() {
  mkdir -p "$STATE"/{log,pid,cni,kubernetes,volumes}
  cat >"$STATE/kubeadm.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $NODE_IP}
nodeRegistration: {name: node, criSocket: "unix://$STATE/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$KUBERNETES_VERSION
certificatesDir: $STATE/pki
encryptionAlgorithm: ECDSA-P256
YAML
  inside kubeadm init phase certs all --config "$STATE/kubeadm.yaml" >/dev/null
  inside kubeadm init phase kubeconfig all --config "$STATE/kubeadm.yaml" --kubeconfig-dir "$STATE/kubernetes" >/dev/null
  cat >"$STATE/cni/10-pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "dataDir": "$STATE/ipam", "subnet": "10.244.0.0/22",
 "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  cat >"$STATE/containerd.toml" <<TOML
version = 2
root = "$STATE/containerd"
state = "$STATE/run"
grpc.address = "$STATE/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:local"
  restrict_oom_score_adj = true # the machine may lack CAP_SYS_RESOURCE
  disable_hugetlb_controller = true
  netns_mounts_under_state_dir = true
  cni = {bin_dir = "$RUNTIME/usr/lib/cni", conf_dir = "$STATE/cni"}
TOML
  cat >"$STATE/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$STATE/containerd.sock
authentication: {x509: {clientCAFile: $STATE/pki/ca.crt}}
podLogsDir: $STATE/log/pods
resolvConf: ""
clusterDNS: [$NODE_IP]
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
  printf 'cluster.local {\n bind %s\n kubernetes cluster.local {\n  kubeconfig %s %s\n }\n}\n' \
    "$NODE_IP" "$KUBECONFIG" kubernetes-super-admin@kubernetes >"$STATE/Corefile"
}

start() {
  local pki=$STATE/pki conf=$STATE/kubernetes args
  case $1 in
    etcd) args=(--data-dir "$STATE/etcd" --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379) ;;
    kube-apiserver) args=(--etcd-servers http://127.0.0.1:2379 --advertise-address "$NODE_IP"
      --service-cluster-ip-range 10.96.0.0/16 --authorization-mode 'Node,RBAC' --allow-privileged
      --enable-admission-plugins 'NodeRestriction,OwnerReferencesPermissionEnforcement'
      --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key"
      --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key"
      --kubelet-preferred-address-types InternalIP --service-account-issuer https://kubernetes.default.svc
      --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key") ;;
    containerd) args=(--config "$STATE/containerd.toml") ;;
    kube-controller-manager) args=(--kubeconfig "$conf/controller-manager.conf" --leader-elect=false --secure-port 0
      --use-service-account-credentials --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key"
      --kube-api-qps "$QPS" --kube-api-burst "$QPS" --pvclaimbinder-sync-period 2s) ;;
    kube-scheduler) args=(--kubeconfig "$conf/scheduler.conf" --leader-elect=false --secure-port 0
      --kube-api-qps "$QPS" --kube-api-burst "$QPS") ;;
    kubelet) args=(--config "$STATE/kubelet.yaml" --kubeconfig "$conf/kubelet.conf" --root-dir "$STATE/kubelet"
      --cert-dir "$STATE/kubelet/pki" --hostname-override node --node-ip "$NODE_IP") ;;
    kube-proxy) args=(--kubeconfig "$KUBECONFIG" --hostname-override node --cluster-cidr 10.244.0.0/22
      --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0) ;;
    coredns) args=(-conf "$STATE/Corefile") ;;
    provisioner) args=(--kubeconfig "$KUBECONFIG" --dir "$STATE/volumes") ;;
    *) fail "no part is named \"$1\"; there are: ${PARTS[*]}" ;;
  esac
  running "$1" && return
  # A part outlives the caller, so it gets none of the caller's environment or open files (locks, pipes).
  (
    for fd in /proc/"$BASHPID"/fd/*; do fd=${fd##*/}; [ "$fd" -le 2 ] || exec {fd}>&-; done
    exec env -i PATH="$PATH" setsid nsenter --net="$NETNS" "$1" "${args[@]}"
  ) >>"$STATE/log/$1.log" 2>&1 </dev/null &
  echo $! >"$STATE/pid/$1"
  disown
}

# The command line is checked because a stale file's id may be another process's by now.
running() { [ -f "$STATE/pid/$1" ] && grep -qs "$STATE" "/proc/$(<"$STATE/pid/$1")/cmdline"; }

stop() {
  running "$1" || return 0
  kill -9 "$(<"$STATE/pid/$1")"
  while running "$1"; do sleep 0.05; done
}

load() { ctr images import "$1" >/dev/null; }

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

# A kubelet ends the Pods that it does not know, so a second one would end those of the first.
refuse_other_kubelet() {
  local pods
  for pods in /var/lib/kubelet/pods /var/lib/k0s/kubelet/pods /var/snap/microk8s/common/var/lib/kubelet/pods; do
    [ -z "$(ls -A $pods 2>/dev/null)" ] ||
      fail "this machine is a Kubernetes node already ($pods has Pods); set BELAY_CLUSTER=kind, which needs Docker"
  done
}

create() {
  down; install_tools; make_network; write_config
  for part in "${PARTS[@]:0:3}"; do start "$part"; done
  await containerd ctr version
  base_images
  await "the API server" inside kubectl get --raw /readyz
  inside kubectl create clusterrolebinding apiserver-to-kubelet --clusterrole system:kubelet-api-admin \
    --user kube-apiserver-kubelet-client >/dev/null
  inside kubectl create -f - >/dev/null <<YAML
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: belay.dev/local,
 metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
YAML
  touch "$STATE/created"
}

up() {
  refuse_other_kubelet
  if [ -e "$STATE/created" ] && [ -e $NETNS ]; then install_tools; else create; fi
  local settings; settings=$(sysctl -e "${KERNEL_SETTINGS[@]}")
  for part in "${PARTS[@]}"; do start "$part"; done
  await "the node" inside kubectl wait node/node --for condition=Ready --timeout 1s
  [ "$(sysctl -e "${KERNEL_SETTINGS[@]}")" = "$settings" ] || sysctl -q -p - <<<"$settings"
  await "the default ServiceAccount" inside kubectl get serviceaccount default
}

down() {
  stop kubelet
  if [ -S "$STATE/containerd.sock" ] && [ -e $NETNS ]; then
    # Containers outlive containerd, and only it can end them.
    start containerd; await containerd ctr version
    ctr tasks ls -q | xargs -r -n1 -P8 "$(type -P ctr)" -a "$STATE/containerd.sock" -n k8s.io tasks rm -f >/dev/null 2>&1 || true
  fi
  for part in "${PARTS[@]}"; do stop "$part"; done
  awk -v dir="$STATE/" 'index($2, dir) == 1 {print $2}' /proc/mounts | sort -r | xargs -r umount -l
  ip netns del "${NETNS##*/}" 2>/dev/null || true
  rm -rf "$STATE"
}

signal() { ctr tasks kill --all --signal "$1" "${2#containerd://}"; }
