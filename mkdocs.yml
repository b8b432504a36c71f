site_name: facefit
site_dir: out/site
strict: true
use_directory_urls: false # So that the pages open straight from disk.
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
validation:
  anchors: warn
nav:
  - index.md
  - Using it: [tutorial.md, library.md, commands.md, outputs.md, conventions.md, video.md, behaviour.md, summaries.md, switching.md]
  - Training and measuring: [training.md, evaluation.md, methods.md, models.md, data.md]
  - Inside: [how-it-works.md, architecture.md, benchmarks.md, paper.md]
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
            filters: ["!^_", "^__call__$"]
