site_name: adaptrial
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py"
theme: { name: readthedocs, highlightjs: false }
markdown_extensions: [tables, pymdownx.superfences]
validation: { anchors: warn, omitted_files: warn }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: public
            heading_level: 3
            separate_signature: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false

nav:
  - index.md
  - Start: [installation.md, tutorial.md, from-r.md]
  - Design: [protocol.md, outcomes.md, rules.md, simulation.md, workbench.md, designs.md]
  - Further designs: [personalized.md, doses.md, stages.md, own-rule.md, borrowing.md, fitting.md]
  - Run and analyze: [data.md, ledger.md, audit.md, analysis.md, reports.md]
  - Reference: [command-line.md, api.md, limits.md, methods.md, validation.md, performance.md, architecture.md]
