---
- name: Fill a bundle from its list of needs, with no hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fetch what the bundle lacks, and verify what it has
      gfxfleet.rocm.gfx_bundle:
      register: __gfx_gathered

    - name: Say what the bundle holds
      ansible.builtin.debug:
        msg: "{{ __gfx_gathered.actions + [__gfx_gathered.summary] }}"
