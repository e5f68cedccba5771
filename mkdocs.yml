site_name: millpond
site_description: Fast, self-tuning echo state networks
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # Related options share one entry, and types are in the signature.
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Start:
      - introduction.md
      - choosing.md
      - tutorials.md
      - builder.md
      - reservoirpy.md
  - Tasks:
      - forecasting.md
      - tables.md
      - command-line.md
      - classification.md
      - live.md
      - large-data.md
      - federation.md
      - analysis.md
      - plots.md
      - export.md
      - torch.md
      - gpu.md
  - Reference:
      - reservoirs.md
      - tuning.md
      - api.md
      - model-file.md
      - limits.md
      - benchmarks.md
      - every-feature.md
      - architecture.md
