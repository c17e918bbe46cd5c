site_name: napari-causaug
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - install.md
  - Tutorial: tutorial.md
  - how-to.md
  - troubleshooting.md
  - glossary.md
  - Look up:
      - files.md
      - reference.md
      - python.md
      - models.md
  - Background:
      - method.md
      - results.md
      - comparison.md
      - contributing.md
