---
- name: See what would change about the proxy and the private CAs
  gfxfleet.rocm.host_proxy:
    proxy: "{{ lookup('gfxfleet.rocm.proxy') }}"
    program: "{{ __host_proxy_program }}"
    docker: "{{ gfx_plan.proxy.docker }}"
  when: gfx_plan.proxy is not none
  changed_when: false
  failed_when: false
  register: __host_proxy_look
