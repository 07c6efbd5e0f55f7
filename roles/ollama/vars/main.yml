---
__ollama_in_container: "{{ gfx_plan.ollama.container is not none }}"
