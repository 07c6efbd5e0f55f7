---
# The host fails in the report, so that the report is printed however many hosts fail.
- name: Keep the failure for the report
  ansible.builtin.set_fact:
    __gfx_failed: true
    __gfx_failed_step: "{{ ansible_failed_task.action | split('.') | last }}"
    __gfx_line: >-
      {{ ansible_failed_result.summary
         | default(gfx_plan.summary ~ ' | FAILED at "' ~ ansible_failed_task.name ~ '"') }}

# Before anything goes back: that starts the server anew, and only its current start counts.
- name: Have the doctor find the cause
  when: __gfx_failed_step in ['amdgpu_load', 'ollama_service', 'ollama_check']
  block:
    - name: Examine the host
      gfxfleet.rocm.gpu_doctor:
      register: __gfx_doctor

    - name: The doctor's findings
      ansible.builtin.debug:
        msg: "{{ __gfx_doctor.report }}"
  rescue:
    - name: Go on without the doctor
      ansible.builtin.debug:
        msg: The doctor could not examine the host.
