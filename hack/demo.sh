# shellcheck shell=bash disable=SC2154
# What hack/demo and hack/demo-local share. Set $namespace, and source it.

# Going through hack/cluster keeps a demo away from the cluster of your own kubeconfig.
kubectl() { hack/cluster exec kubectl --namespace "$namespace" "$@"; }
say() { printf '\n== %s\n' "$*"; }

give_up() { kubectl get belay,pods; fail "gave up waiting for $1"; }
ready() { kubectl wait "$1" --for condition=Ready --timeout 2m >/dev/null || give_up "$1"; }

# await WHAT CMD... waits for CMD to succeed.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || give_up "$1"
    sleep 0.1
  done
}

# new_namespace replaces the namespace of an earlier run.
new_namespace() {
  hack/cluster exec kubectl delete namespace "$namespace" --ignore-not-found >/dev/null
  kubectl create namespace "$namespace" >/dev/null
  kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted >/dev/null
  await "the namespace" kubectl get serviceaccount default
}

# task_status TASK FIELD prints a field of a task's status.
task_status() { kubectl get agenttask "$1" -o "jsonpath={.status.$2}"; }

# kill_runner TASK deletes the Pod that runs a task, with no grace.
kill_runner() {
  local pod; pod=$(task_status "$1" owner)
  say "Killing $pod, which runs $1, in the middle of a model call"
  kubectl delete pod "$pod" --grace-period 0 --force 2>/dev/null
}

show_tasks_and_events() {
  say "Tasks"
  kubectl get agenttasks --sort-by .metadata.creationTimestamp
  say "Events"
  kubectl get events.events.k8s.io --field-selector regarding.apiVersion=belay.dev/v1alpha1 --sort-by .eventTime \
    -o custom-columns=OBJECT:.regarding.name,REASON:.reason,NOTE:.note
}

# workspace_file WORKFLOW FILE prints a file of a workflow's workspace.
workspace_file() {
  local claim; claim=$(kubectl get agentworkflow "$1" -o 'jsonpath={.status.workspace}')
  kubectl create -f - >/dev/null <<YAML
{apiVersion: belay.dev/v1alpha1, kind: BackgroundJob, metadata: {name: show-file},
 spec: {command: cat $2, workspaceClaimName: $claim}}
YAML
  ready backgroundjob/show-file
  kubectl get backgroundjob show-file -o 'jsonpath={.status.output}'
}

# show_next_steps WORKFLOW
show_next_steps() {
  echo "Look around with: hack/cluster exec kubectl belay -n $namespace status $1"
  echo "Remove it all with: make down"
}
