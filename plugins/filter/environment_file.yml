---
DOCUMENTATION:
  name: environment_file
  short_description: Write variables as a systemd EnvironmentFile
  version_added: 1.0.0
  description: Each value arrives in the process as it was typed.
  author: The gfxfleet.rocm maintainers
  options:
    _input:
      description: Single-line values by variable name.
      type: dict
      required: true

EXAMPLES: |
  content: "{{ {'PRICE': '5$'} | gfxfleet.rocm.environment_file }}"

RETURN:
  _value:
    description: The file's text.
    type: str
