---
- name: Prepare
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars_files: [vars/server.yml]
  roles:
    - gfxfleet.rocm.ollama
  tasks:
    - name: Find SmolLM2 in the lab's cache
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -c, "from tests.lab import ask; print(ask.model_folder())"]
        chdir: "{{ playbook_dir }}/../../.."
      delegate_to: localhost
      become: false
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      register: folder
      changed_when: false

    - name: Put its safetensors on the host
      ansible.builtin.copy:
        src: "{{ folder.stdout }}/"
        dest: /srv/smollm2/
        mode: "0600"
