---
# site.yml's look reads this file from outside the role, and then names the folder.
__ollama_templates: ""
__ollama_home: /var/lib/ollama
__ollama_launcher: /usr/local/lib/gfxfleet
__ollama_compose_launcher: "{{ __ollama_launcher }}/compose"
__ollama_in_container: "{{ gfx_plan.ollama.container is not none }}"
__ollama_units: "{{ 'compose/' if __ollama_in_container else '' }}"

__ollama_folders:
  - {path: "{{ __ollama_home }}", state: directory, owner: ollama, mode: "0750"}
  - {path: "{{ gfx_plan.ollama.models_dir }}", state: directory, owner: ollama, mode: "0750"}

__ollama_launcher_files: >-
  {{ query('gfxfleet.rocm.host_program', 'launcher', folder=__ollama_launcher)
     + (query('gfxfleet.rocm.host_program', 'compose_launcher', folder=__ollama_compose_launcher)
        if __ollama_in_container else []) }}

__ollama_record:
  format: 1
  version: "{{ gfx_plan.ollama.version }}"
  folder: "{{ gfx_plan.ollama.folder }}"
  own_build: "{{ gfx_plan.ollama.own_build }}"
  container: "{{ gfx_plan.ollama.container }}"
  backend: "{{ gfx_plan.ollama.backend }}"
  cards: "{{ gfx_plan.ollama.cards }}"

__ollama_service_files:
  - path: /etc/gfxfleet/ollama.json
    content: "{{ __ollama_record | to_nice_json }}\n"
  - path: /etc/gfxfleet/ollama.env
    content: "{{ lookup('ansible.builtin.template', __ollama_templates ~ 'ollama.env.j2') }}"
  - path: /etc/gfxfleet/ollama.secret.env
    content: "# Managed by gfxfleet.rocm\n"
    secret_content: "{{ lookup('gfxfleet.rocm.secrets').environment | gfxfleet.rocm.environment_file }}"
  - path: /etc/systemd/system/ollama-cards.service
    content: "{{ lookup('ansible.builtin.template', __ollama_templates ~ 'ollama-cards.service.j2') }}"
  - path: /etc/systemd/system/ollama-probe@.service
    content: "{{ lookup('ansible.builtin.template', __ollama_templates ~ __ollama_units ~ 'ollama-probe.service.j2') }}"
  - path: /etc/systemd/system/ollama.service
    content: "{{ lookup('ansible.builtin.template', __ollama_templates ~ __ollama_units ~ 'ollama.service.j2') }}"
__ollama_files: "{{ __ollama_folders + __ollama_launcher_files + __ollama_service_files }}"
