---
- name: Run the role alone, on an engine that the host already has
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars:
    ollama_port: 11500
    ollama_models_dir: /srv/my $models
    ollama_compose_adopt_volume: old_ollama
  roles:
    - gfxfleet.rocm.ollama_compose
