---
- name: Stop short of a reboot
  ansible.builtin.fail:
    msg: "{{ gfx_plan.reboot.refusal }}"
  # In check mode the earlier roles have not made the repairs that they would.
  when: gfx_plan.reboot.refusal is not none and not ansible_check_mode
