---
- name: Turn the hosts into proven Ollama servers
  ansible.builtin.import_playbook: playbooks/site.yml
