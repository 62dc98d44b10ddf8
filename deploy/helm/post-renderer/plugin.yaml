# Helm 4 takes a post-renderer only as a plugin. With this one, it takes Helm 3's flags:
#   --post-renderer tokenpace --post-renderer-args inject --post-renderer-args --image=REF
apiVersion: v1
type: postrenderer/v1
name: tokenpace
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: tokenpace
