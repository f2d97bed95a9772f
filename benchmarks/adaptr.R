# Times adaptr on one design of adaptrial/qualification/cases, on one core, and prints its trials a second.
suppressMessages(library(adaptr))
arguments <- commandArgs(trailingOnly = TRUE)

four <- c("A", "B", "C", "D")
large_looks <- seq(500, 10000, by = 250)
design <- switch(arguments[1],
  four_arm_binary = setup_trial_binom(
    arms = four, true_ys = rep(0.3, 4), highest_is_best = TRUE,
    data_looks = seq(100, 2000, by = 100), min_probs = rep(0.1, 4), soften_power = 0.5
  ),
  four_arm_normal = setup_trial_norm(
    arms = four, true_ys = c(0, 0, 0.1, 0.2), sds = rep(1, 4), highest_is_best = TRUE,
    data_looks = seq(200, 2000, by = 100), min_probs = rep(0.1, 4), soften_power = 0.5
  ),
  large_equivalence = setup_trial_binom(
    arms = four[1:3], true_ys = rep(0.25, 3), data_looks = large_looks,
    randomised_at_looks = pmin(large_looks + 200, 10000), min_probs = rep(0.25, 3),
    rescale_probs = "limits", soften_power = 0.5, equivalence_prob = 0.9, equivalence_diff = 0.025
  ),
  sequential_thompson = setup_trial_binom(
    arms = four, true_ys = c(0.3, 0.3, 0.3, 0.5), highest_is_best = TRUE,
    data_looks = 1:423, superiority = 1, inferiority = 0
  ),
  common_control = setup_trial_binom(
    arms = c("control", "low", "high"), true_ys = c(0.3, 0.27, 0.21), control = "control",
    control_prob_fixed = 0.4, fixed_probs = c(0.4, NA, NA), min_probs = c(NA, 0.1, 0.1),
    start_probs = c(0.4, 0.3, 0.3), data_looks = seq(200, 1200, by = 200),
    futility_prob = 0.85, futility_diff = 0.03, futility_only_first = TRUE
  )
)

trials <- as.integer(arguments[2])
invisible(run_trials(design, n_rep = 2, cores = 1, base_seed = 1))
seconds <- system.time(run_trials(design, n_rep = trials, cores = 1, base_seed = 2))[["elapsed"]]
cat(trials / seconds)
