# `make site` copies the pages to build/manual, laid out as they are here, and builds them.
site_name: jvec
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  __pycache__/
  docs/*.py

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - Start here:
      - docs/concepts.md
      - docs/own-training-loop.md
      - docs/writing-environments.md
      - docs/training.md
      - docs/runs.md
      - docs/results.md
      - Tutorial: docs/tutorial.md
      - docs/robots.md
  - Environments:
      - docs/environments.md
      - docs/environments/catalogue.md
      - Families:
          - docs/environments/classic.md
          - docs/environments/toy-text.md
          - docs/environments/diagnostics.md
          - docs/environments/minatar.md
          - docs/environments/gridworld.md
          - docs/environments/games.md
          - docs/environments/mpe.md
          - docs/environments/cooperation.md
          - docs/environments/combat.md
          - docs/environments/swarm.md
          - docs/environments/mujoco.md
          - docs/environments/dm-control.md
          - docs/environments/playground.md
      - docs/wrappers.md
      - docs/multi-agent.md
      - docs/physics.md
  - Research tools:
      - docs/evaluation.md
      - docs/trajectories.md
      - docs/replay.md
      - docs/datasets.md
      - docs/games.md
      - docs/curricula.md
      - docs/export.md
      - docs/extending.md
  - Speed:
      - docs/performance.md
      - docs/backends.md
      - docs/dense.md
      - docs/gpu.md
      - docs/scaling.md
      - docs/benchmarks.md
  - Other libraries:
      - docs/coming-from.md
      - docs/interop/into-jvec.md
      - docs/interop/speeds.md
      - docs/interop/out-of-jvec.md
      - docs/interop/host-simulators.md
  - The code:
      - docs/api.md
      - docs/contributing.md
      - CHANGELOG.md
