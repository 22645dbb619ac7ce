site_name: keras-stn
strict: true
exclude_docs: scripts/
theme:
  name: readthedocs
extra_css: [tables.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - getting-started.md
  - concepts.md
  - Guides:
      - guides/custom-data.md
      - guides/documents.md
      - guides/cascades.md
      - guides/deformable-classifiers.md
      - guides/training.md
      - guides/deployment.md
      - guides/tensorflow-addons.md
      - guides/reproducing-papers.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/recipes.md
      - reference/presets.md
      - reference/datasets.md
      - reference/transform-families.md
      - reference/export-signatures.md
      - reference/input-files.md
      - reference/file-formats.md
      - reference/environment.md
  - Results:
      - results/method.md
      - results/accuracy.md
      - results/speed.md
      - results/paper-tables.md
  - Help:
      - troubleshooting.md
      - architecture.md
