---
- name: See what would change about the models
  gfxfleet.rocm.ollama_model:
    models: "{{ gfx_plan.models.entries }}"
    update: "{{ gfx_plan.models['update'] }}"
    prune: "{{ gfx_plan.models.prune }}"
    address: "{{ gfx_plan.ollama.listen_address }}"
    port: "{{ gfx_plan.ollama.port }}"
    store: "{{ gfx_plan.ollama.models_dir }}"
    bundle: "{{ gfx_plan.models.bundle | default(omit) }}"
  when: gfx_plan.models.entries | length > 0
  changed_when: false
  failed_when: false
  register: ollama_models_result
