---
- name: Install what unpacking needs
  gfxfleet.rocm.host_packages:
    install: [zstd]
    lock_seconds: "{{ gfx_plan.package_lock_seconds }}"
  when: "'zstd' in gfx_plan.ollama.missing_packages"

- name: Get the release
  ansible.builtin.import_tasks: unpack.yml

- name: Get the images
  gfxfleet.rocm.compose_setup:
    step: stage
    plan: "{{ gfx_plan.compose }}"
  when: __ollama_in_container
