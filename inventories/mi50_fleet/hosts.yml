---
gpu_hosts:
  hosts:
    gpu[01:04].example.net:
  vars:
    ansible_user: admin
    gpu_expected_count: 2
    gpu_expected_gfx: gfx906
    ollama_context_length: 32768
    ollama_models_dir: /srv/ollama-models
