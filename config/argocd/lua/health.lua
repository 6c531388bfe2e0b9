-- Argo CD loads no string or math library for scripts in argocd-cm.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "Waiting for Belay to see this spec"}
end

local holds = {}
for _, condition in ipairs(status.conditions or {}) do
  holds[condition.type] = condition.status == "True"
end

local health = "Progressing"
if holds.Stalled then
  health = "Degraded"
elseif holds.Ready then
  health = "Healthy"
elseif status.phase == "Suspended" or status.phase == "WaitingInput" then
  health = "Suspended"
end

local parts = {}
parts[#parts + 1] = status.phase
parts[#parts + 1] = status.superseded and "superseded" or nil
parts[#parts + 1] = status.tasks and status.tasks .. " tasks"
parts[#parts + 1] = status.outcome
parts[#parts + 1] = status.message
return {status = health, message = table.concat(parts, ", ")}
