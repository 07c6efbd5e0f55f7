---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars:
    gpu_expected_count: 2
  roles:
    - gfxfleet.rocm.preflight
  tasks:
    - name: Leave the plan for the tests
      ansible.builtin.copy:
        content: "{{ gfx_plan | to_json }}"
        dest: /tmp/plan.json
        mode: "0644"
