---
# Only for ollama_deployment: compose and the central monitoring server.
collections:
  - name: community.docker
    version: ">=4.0.0"
