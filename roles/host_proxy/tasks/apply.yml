---
- name: Set up the proxy and the private CAs
  gfxfleet.rocm.host_proxy:
    proxy: "{{ lookup('gfxfleet.rocm.proxy') }}"
    program: "{{ __host_proxy_program }}"
    docker: "{{ (__host_proxy_plan | default(gfx_plan)).proxy.docker }}"
    restart: "{{ __host_proxy_restart | default(true) }}"
    lock_seconds: "{{ (__host_proxy_plan | default(gfx_plan)).package_lock_seconds }}"
  register: __host_proxy_applied
  when: (__host_proxy_plan | default(gfx_plan)).proxy is not none
