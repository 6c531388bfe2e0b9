apiVersion: v2
name: belay
description: Runs teams of AI agents as durable workflows.
type: application
version: 0.1.0
appVersion: dev
annotations:
  artifacthub.io/license: Apache-2.0
