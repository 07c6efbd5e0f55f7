---
# The host fails in the report, so that the report is printed however many hosts fail.
- name: Keep the failure for the report
  ansible.builtin.set_fact:
    __gfx_failed: true
    __gfx_line: >-
      {{ ansible_failed_result.summary
         | default(gfx_plan.summary ~ ' | FAILED at "' ~ ansible_failed_task.name ~ '"') }}

- name: Hold back the later batches
  ansible.builtin.group_by:
    key: gfx_failed
  changed_when: false
