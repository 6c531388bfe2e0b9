# Claude Code writes, Codex checks, and a person accepts or sends it back with a comment. Neither program
# gets a provider key: each reaches its AgentModel through Belay, which holds the limits and the budget.
#
# It needs an AgentModel "default" with api: Anthropic, one named "openai" with api: OpenAIResponses,
# and an image with both programs:
#
#   FROM node:26
#   RUN npm install --global @anthropic-ai/claude-code @openai/codex
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: own
spec:
  agents:
  - name: claude
    image: &image localhost/belay-agents:dev
    env:
    - {name: CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC, value: "1"}
    - {name: DISABLE_AUTOUPDATER, value: "1"}
    # The task arrives on standard input, as JSON, which both programs take as their prompt.
    command: [sh, -c, 'exec claude --print --model "$BELAY_MODEL" --permission-mode acceptEdits']
  - name: codex
    image: *image
    model: openai
    # The Pod is the sandbox. Codex's own needs rights that a restricted Pod lacks.
    command:
    - sh
    - -c
    - >-
      exec codex exec --model "$BELAY_MODEL" --skip-git-repo-check --sandbox danger-full-access
      -c check_for_update_on_startup=false -c analytics.enabled=false -c model_provider=belay
      -c "model_providers.belay={name='Belay', base_url='$OPENAI_BASE_URL', env_key='OPENAI_API_KEY'}" -
  - name: editor
    instructions: You sum up in one line.
    tools: [Read]
  tasks:
  - name: write
    agent: claude
    description: Write a haiku about rope to haiku.txt.
  - name: check
    agent: codex
    description: Correct the syllables in haiku.txt.
    blockedBy: [write]
  - name: sum-up
    agent: editor
    description: Say what haiku.txt is about.
    blockedBy: [check]
  - name: accept
    human: true
    description: Is the haiku good enough?
    blockedBy: [sum-up]
  transitions:
  - {from: accept, event: rejected, to: write, limit: 3}
