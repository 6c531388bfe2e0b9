-- Belay acts on each id once, and every write gives the object a new resourceVersion.
obj.metadata.annotations = obj.metadata.annotations or {}
obj.metadata.annotations["belay.dev/request"] = '{"id":"argocd-' .. obj.metadata.resourceVersion .. '","action":"Run"}'
return obj
