# Times goldilocks on the design of goldilocks.toml, under its effect, and prints its trials a second.
suppressMessages(library(goldilocks))
trials <- as.integer(commandArgs(trailingOnly = TRUE)[2])

run <- function(trials) sim_trials(
  hazard_treatment = 0.0239735, hazard_control = 0.0425688, N_total = 400, lambda = 15,
  interim_look = c(200, 300), end_of_study = 12, Sn = 0.9, Fn = 0.05, N_impute = 100,
  method = "logrank", alternative = "less", prob_ha = 0.975,
  N_trials = trials, backend = "sequential", seed = 1
)

invisible(run(2))
cat(trials / system.time(run(trials))[["elapsed"]])
