---
- name: Leave the volume of a hand-written stack
  hosts: gpu_hosts
  gather_facts: false
  become: true
  tasks:
    - name: Make a model as root, in a container of its own
      ansible.builtin.command:
        argv: [docker, run, --rm, --interactive, --volume=old_ollama:/root/.ollama, --entrypoint=sh, "ollama/ollama:0.12.3-rocm", -e]
        stdin: |
          echo {{ gguf }} | base64 -d >/tmp/old.gguf
          echo FROM /tmp/old.gguf >/tmp/Modelfile
          ollama serve 2>/dev/null </dev/null &
          timeout 60 sh -c 'until ollama list; do sleep 0.2; done'
          ollama create old -f /tmp/Modelfile </dev/null
      changed_when: true
      vars:
        gguf: "{{ lookup('ansible.builtin.pipe', ansible_playbook_python ~ ' ' ~ playbook_dir ~ '/old_model.py') }}"
