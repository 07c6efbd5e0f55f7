---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars:
    ollama_port: 11500
    ollama_models_dir: /srv/models
    ollama_flash_attention: "off"
  roles:
    - gfxfleet.rocm.ollama
