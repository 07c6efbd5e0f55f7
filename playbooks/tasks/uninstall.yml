---
# Monitoring goes first, so that the host raises no alert about its own Ollama.
- name: Remove what each role made
  ansible.builtin.include_role:
    name: gfxfleet.rocm.{{ __gfx_removal.role }}
    tasks_from: "{{ __gfx_removal.entry_point | default('remove') }}"
  loop:
    - {role: monitoring}
    - {role: ollama}
    - {role: ollama_compose, entry_point: remove_central}
    - {role: ollama_models}
    - {role: verify}
    - {role: reboot}
    - {role: host_tuning}
    - {role: rocm}
    - {role: amdgpu}
  loop_control:
    loop_var: __gfx_removal
    label: "{{ __gfx_removal.role }}"

- name: Remove what they share, and the data that is to be purged
  gfxfleet.rocm.host_removal:
    step: finish
    purge: "{{ lookup('gfxfleet.rocm.removal_wishes').purge }}"
    lock_seconds: "{{ lookup('gfxfleet.rocm.removal_wishes').lock_seconds }}"
  register: __gfx_removed

- name: Note the result
  ansible.builtin.set_fact:
    __gfx_line: >-
      {{ 'WOULD BE ' if ansible_check_mode else '' }}UNINSTALLED |
      kept: {{ __gfx_removed.kept | join('; ') or 'no data' }}
