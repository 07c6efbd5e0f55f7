---
- name: Upgrade the kernel
  block:
    - name: Prove the host first, so that a later failure is the new kernel's
      ansible.builtin.import_role:
        name: gfxfleet.rocm.verify
      when: __gfx_upgrade.kernel != ansible_facts.amd_gpu.kernel.running

    - name: Try it
      ansible.builtin.include_tasks: "{{ __gfx_tasks }}/kernel_trial.yml"
      when: __gfx_upgrade.kernel is not none

    - name: Note the result
      ansible.builtin.set_fact:
        __gfx_line: kernel {{ ansible_facts.amd_gpu.kernel.running }} | {{ verify_result.summary }}
        __gfx_serves: true
  rescue:
    - name: Note the failure
      ansible.builtin.import_tasks: "{{ __gfx_tasks }}/note_failure.yml"

    - name: Go back to the old kernel
      ansible.builtin.include_tasks: "{{ __gfx_tasks }}/kernel_return.yml"
      when: __gfx_on_trial | default(false) and not ansible_check_mode
