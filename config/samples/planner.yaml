# A planner splits the goal into tasks with dependencies, and coders do them. The last task gets all their outputs.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: planner
spec:
  inputs:
    goal: A shell script that converts CSV to a Markdown table, with tests and a README.
  parallelism: 4
  budget: {cost: 10}
  agents:
  - name: planner
    instructions: >-
      You plan and do not code. Create a few tasks for the agent "coder", add the dependencies
      between them, and end with a summary of the plan.
    tools: [TaskCreate]
    delegatesTo: [coder]
  - name: coder
    instructions: You write and test shell scripts.
    tools: [Bash, Read, Write, Edit, TaskList]
  tasks:
  - name: plan
    agent: planner
    description: Plan the work for the goal.
  - name: check
    agent: coder
    description: Run the tests, and report what was built.
    blockedBy: [plan]
