---
- name: Open the way out of a host that has none yet
  ansible.builtin.include_role:
    name: gfxfleet.rocm.host_proxy
    tasks_from: apply
  vars:
    __host_proxy_restart: false
  when: gfx_plan.proxy is not none and not ansible_facts.amd_gpu.ollama.unit_is_ours

- name: Install what unpacking needs
  gfxfleet.rocm.host_packages:
    install: [zstd]
    lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
  when: "'zstd' in gfx_plan.ollama.missing_packages"

- name: Get the release
  ansible.builtin.import_tasks: "{{ role_path }}/tasks/unpack.yml"

- name: Get the images
  gfxfleet.rocm.compose_setup:
    step: stage
    plan: "{{ gfx_plan.compose }}"
  # Docker gets a new proxy only with its restart, in the host's turn.
  when: __ollama_in_container and not __host_proxy_applied.restarts | default(false)
