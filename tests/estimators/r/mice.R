# The figures of tests/analysis/test_imputation.py. Its argument is a folder with normal.csv,
# binary.csv and ordinal.csv, each of which is that test's `trial(family)`.
suppressMessages(library(mice))
options(digits = 10)
print(packageVersion("mice"))
print(unlist(pool.scalar(c(1.2, 0.7, 1.6, 1.1, 0.9), c(0.20, 0.25, 0.22, 0.18, 0.21), n = 30, k = 2)[
  c("qbar", "t", "df", "fmi")
]))
set.seed(1)
draws <- 1000
samplers <- list(normal = mice.impute.norm, binary = mice.impute.logreg, ordinal = mice.impute.polr)
for (family in names(samplers)) {
  data <- read.csv(file.path(commandArgs(TRUE)[1], paste0(family, ".csv")))
  fits <- replicate(draws, {
    y <- switch(family, normal = data$outcome, binary = factor(data$outcome), ordered(data$outcome))
    for (arm in c("A", "B")) {
      own <- data$arm == arm
      known <- !is.na(y[own])
      y[own][!known] <- samplers[[family]](y[own], known, as.matrix(data[own, "x", drop = FALSE]))
    }
    if (family == "binary") y <- as.numeric(y == "1")
    fit <- if (family == "ordinal") MASS::polr(y ~ data$arm, Hess = TRUE) else lm(y ~ data$arm)
    c(coef(fit)[["data$armB"]], vcov(fit)["data$armB", "data$armB"])
  })
  pooled <- pool.scalar(fits[1, ], fits[2, ], n = nrow(data), k = 2)
  cat(family, pooled$qbar, sqrt(pooled$t), pooled$fmi, sqrt(pooled$b / draws), "\n")
}
