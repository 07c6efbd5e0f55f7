---
- name: Run the role alone
  hosts: gpu_hosts
  gather_facts: false
  become: true
  vars_files: [vars/server.yml]
  vars:
    ollama_models:
      - {name: "smollm2:135m", safetensors: /srv/smollm2, quantize: q4_K_M}
      - name: terse
        from: smollm2:135m
        system: Answer briefly.
        template: !unsafe "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
        parameters: {temperature: 0, num_predict: 12}
        keep_loaded: true
  roles:
    - gfxfleet.rocm.ollama_models
