---
- name: Return to the old kernel
  block:
    - name: Cancel a trial boot that has not happened
      gfxfleet.rocm.kernel_trial:
        step: disarm
        lock_seconds: "{{ gfx_plan.package_lock_seconds }}"

    - name: Look at which kernel runs
      gfxfleet.rocm.gfx_facts:

    - name: Reboot into the default, which is still the old kernel
      ansible.builtin.include_role:
        name: gfxfleet.rocm.reboot
      vars:
        gfx_planned: false
      when: __gfx_upgrade.kernel == ansible_facts.amd_gpu.kernel.running

    - name: Give up the new kernel
      gfxfleet.rocm.kernel_trial:
        step: abandon
        lock_seconds: "{{ gfx_plan.package_lock_seconds }}"

    - name: Note where the host is
      ansible.builtin.set_fact:
        __gfx_line: >-
          {{ __gfx_line }} | {{ __gfx_upgrade.kernel }} is given up, back on {{ ansible_facts.amd_gpu.kernel.running }}

    - name: Prove the host as it was
      ansible.builtin.import_tasks: "{{ __gfx_tasks }}/prove_again.yml"
  rescue:
    - name: Note that it did not get back
      ansible.builtin.set_fact:
        __gfx_line: "{{ __gfx_line }} | GOING BACK FAILED TOO. Reboot the host, and run this playbook again."
