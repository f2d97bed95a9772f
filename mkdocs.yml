site_name: adaptrial
site_dir: build/site
use_directory_urls: false
exclude_docs: "*.py"
theme: { name: readthedocs, highlightjs: false }
validation: { anchors: warn, omitted_files: warn }
extra_css: [site.css]
markdown_extensions: [md_in_html]
hooks: [docs/hooks.py]

nav:
  - index.md
  - Start: [installation.md, tutorial.md, from-r.md]
  - Design: [protocol.md, outcomes.md, endpoints.md, multiplicity.md, early-outcomes.md, repeated-measures.md, rules.md, randomization.md, simulation.md, workbench.md, confirmatory.md, designs.md, combinations.md]
  - Further designs: [personalized.md, doses.md, stages.md, own-rule.md, borrowing.md, fitting.md]
  - Run a trial: [running-a-trial.md, ledger.md, participants.md, committee.md, outside-randomization.md, export.md, audit.md]
  - Analyze: [data.md, files.md, finished-trials.md, adam-redcap.md, analysis.md, covariates.md, analysis-sets.md, subgroups.md, missing-data.md, reports.md]
  - Reference: [command-line.md, api.md, limits.md, methods.md, validation.md, performance.md, architecture.md, new-family.md]
