local status = obj.status or {}
local failed = status.phase == "Failed" or status.phase == "Cancelled"
local ended = failed or status.phase == "Completed" or status.phase == "Skipped"

local actions = {}
local function offer(name, icon, enabled)
  actions[name] = {iconClass = "fa fa-fw fa-" .. icon, disabled = not enabled}
end

if obj.kind == "AgentWorkflowTemplate" then
  -- The action gives no inputs.
  local hasDefaults = true
  for _, parameter in ipairs(obj.spec.parameters or {}) do
    hasDefaults = hasDefaults and parameter.default ~= nil
  end
  offer("run", "play", hasDefaults)
  offer("suspend", "pause", not obj.spec.suspend)
  offer("resume", "play", obj.spec.suspend)
  return actions
end

offer("cancel", "stop", not ended and not obj.spec.cancel)

-- A task that Belay made is suspended and retried through the object that it works for.
local made = false
for _, owner in ipairs(obj.metadata.ownerReferences or {}) do
  made = made or owner.kind == "AgentWorkflow" or owner.kind == "AgentTask"
end
if obj.kind ~= "BackgroundJob" and not made then
  offer("suspend", "pause", not ended and not obj.spec.suspend)
  offer("resume", "play", obj.spec.suspend)
  offer("retry", "redo", failed)
end

if obj.kind == "AgentTask" then
  local outcomes = {}
  for _, outcome in ipairs(status.question and status.question.outcomes or {}) do
    outcomes[outcome] = true
  end
  offer("approve", "check", outcomes.approved)
  offer("reject", "times", outcomes.rejected)
  offer("answer", "comment", status.question)
  actions.answer.params = {{name = "outcome"}, {name = "text"}}
end
return actions
