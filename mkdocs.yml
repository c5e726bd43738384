# `./run docs` builds the manual in site/. docs/hooks.py adds the home page, and any page that `nav` leaves out.
site_name: dpfast
strict: true
use_directory_urls: false  # so that the site can be read from disk
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: {noclasses: true}
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # a type is given once, in the docstring or in the signature
            extensions: [docs/hooks.py:ForUsers]
            filters: ["!^_"]
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Getting started: [install.md, quickstart.md, tables.md]
  - Recipes:
      - Overview: recipes.md
      - recipes/finding-groups.md
      - recipes/density-and-modes.md
      - recipes/latent-classes.md
      - recipes/comparing-strata.md
      - recipes/density-regression.md
      - recipes/survival.md
      - recipes/shrinkage.md
      - recipes/random-effects.md
  - Models: [models.md, relevance.md, counts.md, measured.md, relevance.md, weights.md, strata.md, extending.md, embedding.md, dirichlet-process.md]
  - Results: [results.md, groups.md, conditional.md, diagnostics.md, saving.md]
  - Other ways to fit: [inference.md, scikit-learn.md, scale.md]
  - Reference: [api.md, priors.md, algorithms.md, answers.md, distributed.md, file-format.md, performance.md]
  - The project: [contributing.md, CHANGELOG.md]
