---
- name: Look at what is installed
  gfxfleet.rocm.gfx_facts:

- name: Stop the service
  ansible.builtin.systemd_service:
    name: ollama.service
    state: stopped
    enabled: false
  when: ansible_facts.amd_gpu.ollama.unit_is_ours

- name: Remove the unit
  gfxfleet.rocm.host_files:
    files:
      - {path: /etc/systemd/system/ollama.service, state: absent}
  when: ansible_facts.amd_gpu.ollama.unit_is_ours

- name: Forget the kept states, and give an adopted host its unit back
  gfxfleet.rocm.ollama_state:
    step: forget

- name: Look at the ollama command
  ansible.builtin.stat:
    path: /usr/local/bin/ollama
    get_checksum: false
  register: __ollama_command

- name: Remove the command if it is the role's link
  ansible.builtin.file:
    path: /usr/local/bin/ollama
    state: absent
  when: __ollama_command.stat.lnk_target | default('') == '/opt/ollama/current/bin/ollama'

- name: Remove the releases and the settings, and keep the models and their owner
  gfxfleet.rocm.host_files:
    files:
      - {path: /etc/systemd/system/ollama-cards.service, state: absent}
      - {path: /etc/systemd/system/ollama-probe@.service, state: absent}
      - {path: /etc/gfxfleet/ollama.json, state: absent}
      - {path: /etc/gfxfleet/ollama.env, state: absent}
      - {path: /etc/gfxfleet/ollama.secret.env, state: absent}
      - {path: /opt/ollama/current, state: absent}
      - {path: /opt/ollama/releases, state: absent}
      - {path: /var/cache/gfxfleet, state: absent}
      - {path: "{{ __ollama_launcher }}", state: absent}

- name: Have systemd forget the units
  ansible.builtin.systemd_service:
    daemon_reload: true
