---
# An image for AWX. Put the collection's archive beside this file, and run ansible-builder there.
version: 3
images:
  base_image:
    name: docker.io/redhat/ubi9:latest
dependencies:
  # The image's own Python is too old for this ansible-core.
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  galaxy:
    collections:
      - name: archives/gfxfleet-rocm-1.0.0.tar.gz
        type: file
      # Only for ollama_deployment: compose and the central monitoring server.
      - name: community.docker
        version: ">=4.0.0"
additional_build_files:
  - src: gfxfleet-rocm-1.0.0.tar.gz
    dest: archives
