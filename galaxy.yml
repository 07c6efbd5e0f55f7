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
repository: ""
build_ignore:
  - .ansible
  - .ci
  - .gitignore
  - .hypothesis
  - .lab
  - .mypy_cache
  - .pytest_cache
  - .ruff_cache
  - .venv
  - bundle
  - collections
  - extensions
  - monitoring-config
  - reports
  - tests
  - tools
