---
# The checkout is already a collection, through collections/.
prerun: false

ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/extensions/molecule/shared/inventory.sh
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    ANSIBLE_HOST_KEY_CHECKING: "true"
    ANSIBLE_INJECT_FACT_VARS: "false"
    ANSIBLE_PIPELINING: "true"
    ANSIBLE_PYTHON_INTERPRETER: auto_silent
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml

scenario:
  test_sequence: [create, prepare, check, converge, idempotence, verify, destroy]

verifier:
  name: testinfra
