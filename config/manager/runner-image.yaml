# Lets an overlay's `images` reach the runner's image, which is the value of an environment variable.
images:
- kind: Deployment
  path: spec/template/spec/containers[]/env[]/value
