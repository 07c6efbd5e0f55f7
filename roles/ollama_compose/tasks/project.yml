---
- name: Get Docker and the images, and write the project's files
  gfxfleet.rocm.compose_setup:
    step: prepare
    project: "{{ __ollama_compose_plan.project }}"
    plan: "{{ __ollama_compose_plan }}"
    files: >-
      {{ query('gfxfleet.rocm.compose_files', *__ollama_compose_monitored,
               plan=__ollama_compose_plan, fleet=__ollama_compose_fleet) }}
    secrets: >-
      {{ lookup('gfxfleet.rocm.secrets').compose | combine(__ollama_compose_fleet.get('secrets', {}), recursive=true) }}
    lock_seconds: "{{ __ollama_compose_plan.lock_seconds }}"
  register: __ollama_compose_prepared

# Check mode has written no file for Compose to read. The task above has said what would start.
- name: Start the services, or go back to the last good ones
  when: not ansible_check_mode
  block:
    - name: Start the services
      ansible.builtin.import_tasks: "{{ role_path }}/tasks/up.yml"
      when: __ollama_compose_plan.services | length > 0

    - name: Keep them as the state to go back to, and remove outdated images
      gfxfleet.rocm.compose_setup:
        step: keep
        project: "{{ __ollama_compose_plan.project }}"
      when: not __ollama_compose_prepared.is_kept
  rescue:
    - name: Go back
      ansible.builtin.import_tasks: "{{ role_path }}/tasks/undo.yml"
