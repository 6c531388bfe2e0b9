# Generated from config/argocd/lua by make generate. DO NOT EDIT.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.belay.dev_AgentWorkflow: |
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
  resource.customizations.actions.belay.dev_AgentWorkflow: |
    discovery.lua: |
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
    definitions:
    - name: cancel
      action.lua: |
        obj.spec.cancel = true
        return obj
    - name: suspend
      action.lua: |
        obj.spec.suspend = true
        return obj
    - name: resume
      action.lua: |
        obj.spec.suspend = nil
        return obj
    - name: retry
      action.lua: |
        -- Belay acts on each id once, and every write gives the object a new resourceVersion.
        obj.metadata.annotations = obj.metadata.annotations or {}
        obj.metadata.annotations["belay.dev/request"] = '{"id":"argocd-' .. obj.metadata.resourceVersion .. '","action":"Retry"}'
        obj.spec.cancel = nil
        return obj
  resource.customizations.health.belay.dev_AgentTask: |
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
  resource.customizations.actions.belay.dev_AgentTask: |
    discovery.lua: |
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
    definitions:
    - name: cancel
      action.lua: |
        obj.spec.cancel = true
        return obj
    - name: suspend
      action.lua: |
        obj.spec.suspend = true
        return obj
    - name: resume
      action.lua: |
        obj.spec.suspend = nil
        return obj
    - name: retry
      action.lua: |
        -- Belay acts on each id once, and every write gives the object a new resourceVersion.
        obj.metadata.annotations = obj.metadata.annotations or {}
        obj.metadata.annotations["belay.dev/request"] = '{"id":"argocd-' .. obj.metadata.resourceVersion .. '","action":"Retry"}'
        obj.spec.cancel = nil
        return obj
    - name: approve
      action.lua: |
        local outcome, text = "approved", nil
        -- The line above this script sets `outcome` and `text`.
        local question = obj.status and obj.status.question
        if not question then
          error("task " .. obj.metadata.name .. " has no open question", 0)
        end
        if outcome == "" then
          outcome = nil
        end
        local offered = question.outcomes or {}
        local valid = #offered == 0 and not outcome
        for _, each in ipairs(offered) do
          valid = valid or each == outcome
        end
        if not valid then
          error("task " .. obj.metadata.name .. " takes " .. (#offered == 0 and "text and no outcome" or "one of the outcomes " .. table.concat(offered, ", ")), 0)
        end
        obj.spec.answer = {question = question.id, outcome = outcome, text = text}
        return obj
    - name: reject
      action.lua: |
        local outcome, text = "rejected", nil
        -- The line above this script sets `outcome` and `text`.
        local question = obj.status and obj.status.question
        if not question then
          error("task " .. obj.metadata.name .. " has no open question", 0)
        end
        if outcome == "" then
          outcome = nil
        end
        local offered = question.outcomes or {}
        local valid = #offered == 0 and not outcome
        for _, each in ipairs(offered) do
          valid = valid or each == outcome
        end
        if not valid then
          error("task " .. obj.metadata.name .. " takes " .. (#offered == 0 and "text and no outcome" or "one of the outcomes " .. table.concat(offered, ", ")), 0)
        end
        obj.spec.answer = {question = question.id, outcome = outcome, text = text}
        return obj
    - name: answer
      action.lua: |
        local outcome, text = actionParams.outcome, actionParams.text
        -- The line above this script sets `outcome` and `text`.
        local question = obj.status and obj.status.question
        if not question then
          error("task " .. obj.metadata.name .. " has no open question", 0)
        end
        if outcome == "" then
          outcome = nil
        end
        local offered = question.outcomes or {}
        local valid = #offered == 0 and not outcome
        for _, each in ipairs(offered) do
          valid = valid or each == outcome
        end
        if not valid then
          error("task " .. obj.metadata.name .. " takes " .. (#offered == 0 and "text and no outcome" or "one of the outcomes " .. table.concat(offered, ", ")), 0)
        end
        obj.spec.answer = {question = question.id, outcome = outcome, text = text}
        return obj
  resource.customizations.health.belay.dev_AgentWorkflowTemplate: |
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
  resource.customizations.actions.belay.dev_AgentWorkflowTemplate: |
    discovery.lua: |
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
    definitions:
    - name: run
      action.lua: |
        -- Belay acts on each id once, and every write gives the object a new resourceVersion.
        obj.metadata.annotations = obj.metadata.annotations or {}
        obj.metadata.annotations["belay.dev/request"] = '{"id":"argocd-' .. obj.metadata.resourceVersion .. '","action":"Run"}'
        return obj
    - name: suspend
      action.lua: |
        obj.spec.suspend = true
        return obj
    - name: resume
      action.lua: |
        obj.spec.suspend = nil
        return obj
  resource.customizations.health.belay.dev_BackgroundJob: |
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
  resource.customizations.actions.belay.dev_BackgroundJob: |
    discovery.lua: |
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
    definitions:
    - name: cancel
      action.lua: |
        obj.spec.cancel = true
        return obj
  resource.customizations.health.belay.dev_AgentModel: |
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
