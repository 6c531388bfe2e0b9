# A command that runs once, in a Pod of its own.
apiVersion: belay.dev/v1alpha1
kind: BackgroundJob
metadata:
  name: count
spec:
  command: for i in 1 2 3; do echo "step $i"; sleep 1; done
  timeout: 5m
---
# An agent that keeps working while its tests run. Each background command is a BackgroundJob.
apiVersion: belay.dev/v1alpha1
kind: AgentTask
metadata:
  name: slugify
spec:
  description: >-
    Write slugify.py, which turns a title into a URL slug, and unit tests for it. Run the tests in
    the background and write a README meanwhile. Fix what fails, then report what you built.
  agent:
    image: docker.io/library/python:3.13-slim
    tools: [Bash, Read, Write, Edit]
