# What the demo's scripted model answers to the agents of config/samples/report.yaml. The first matching case plays.
key: demo-key
cases:
- match: [Review the report., Revised after review]
  replies:
  - toolCalls: [{name: Read, input: {file_path: report.md}}]
  - toolCalls:
    - name: Finish
      input:
        outcome: approved
        output: Every pattern now has its cost.
- match: [Review the report.]
  replies:
  - toolCalls: [{name: Read, input: {file_path: report.md}}]
  - toolCalls:
    - name: Finish
      input:
        outcome: needs-fix
        output: The trade-offs are missing.
- match: [Write the report., The trade-offs are missing.]
  replies:
  - toolCalls:
    - name: Edit
      input:
        file_path: report.md
        old_string: "## Conclusion"
        new_string: |-
          ## Trade-offs

          A supervisor is a bottleneck, a pipeline cannot change course, and a task graph needs a store.

          ## Conclusion
  - text: "Revised after review: report.md now has the trade-offs."
- match: [Write the report.]
  replies:
  - toolCalls: [{name: Read, input: {file_path: notes.md}}]
  # The demo kills the writer's Pod during this call.
  - delay: 6s
    toolCalls:
    - name: Write
      input:
        file_path: report.md
        content: |
          # Architectures for multi-agent orchestration

          ## Patterns

          - Supervisor: one agent plans and delegates.
          - Pipeline: each agent hands its output to the next.
          - Task graph: agents claim tasks whose blockers are done.

          ## Conclusion

          Long work needs a task graph that outlives its workers.
  - text: The report is in report.md.
- match: [Collect material]
  replies:
  - toolCalls: [{name: Bash, input: {command: "printf '%s\\n' supervisor pipeline 'task graph' | tee notes.md"}}]
  - text: Three patterns are in notes.md.
