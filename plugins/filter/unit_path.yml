---
DOCUMENTATION:
  name: unit_path
  short_description: Quote a path for a systemd unit
  version_added: 1.0.0
  description: Spaces and percent signs lose their meaning.
  author: The gfxfleet.rocm maintainers
  options:
    _input:
      description: A path without quotes or backslashes.
      type: str
      required: true

EXAMPLES: |
  content: "BindPaths={{ '/srv/my models' | gfxfleet.rocm.unit_path }}"

RETURN:
  _value:
    description: The quoted path.
    type: str
