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
