---
namespace: gfxfleet
name: rocm
version: 1.0.0
readme: README.md
authors:
  - The gfxfleet.rocm maintainers
description: Turns servers with AMD GPUs into Ollama hosts, and proves that the tokens came from the GPU.
license:
  - GPL-3.0-or-later
tags:
  - linux
  - amd
  - docker
  - gpu
  - ollama
  - rocm
# A placeholder under a reserved name: the project has no public repository, and galaxy-importer requires the key.
repository: https://repository.invalid/gfxfleet.rocm
# Not `manifest`, with which an install from git would need distlib. tests/releases.py lists what is left.
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - bundle
  - collections
  - context
  - extensions
  - gpu_hosts
  - group_vars
  - host_vars
  - monitoring-config
  - pyproject.toml
  - reports
  - requirements*.txt
  - site.yml
  - tests
  - tools
