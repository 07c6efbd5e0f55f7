---
# Only for ollama_deployment: compose and the central servers.
collections:
  - name: community.docker
    version: ">=4.0.0"
