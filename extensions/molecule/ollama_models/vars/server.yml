---
ollama_backend: cpu
ollama_version: 0.24.0
ollama_port: 11500
ollama_models_dir: /srv/models
