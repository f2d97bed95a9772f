# R's ordinary 95% limits for many trials. Usage: Rscript ordinary.R TYPE SCALE HORIZON IN.csv OUT.csv
# A trial's row has the lower limits of its targets, and then their upper limits.
suppressMessages({library(survival); library(MASS)})
given <- commandArgs(TRUE)
type <- given[1]
scale <- given[2]

wald <- function(value, se) c(value - qnorm(0.975) * se, value + qnorm(0.975) * se)
means <- function(value, se) if (scale == "mean") wald(value, se) else wald(diff(value), sqrt(sum(se^2)))
ratio <- function(fit) exp(wald(coef(fit)["arm"], sqrt(vcov(fit)["arm", "arm"])))
each_arm <- function(d, test) c(t(sapply(split(d$outcome, d$arm), function(y) test(y)$conf.int)))

limits <- function(d) {
  if (scale == "hazard_ratio") return(ratio(coxph(Surv(time, event) ~ arm, d)))
  if (type == "time_to_event") {
    areas <- summary(survfit(Surv(time, event) ~ arm, d), rmean = as.numeric(given[3]))$table
    return(means(areas[, "rmean"], areas[, "se(rmean)"]))
  }
  if (scale == "rate_ratio") return(ratio(glm.nb(outcome ~ arm + offset(log(exposure)), d)))
  if (type == "count") {
    fit <- glm.nb(outcome ~ 0 + factor(arm) + offset(log(exposure)), d)
    se <- sqrt(diag(vcov(fit)))
    return(if (scale == "mean") exp(wald(coef(fit), se)) else means(exp(coef(fit)), exp(coef(fit)) * se))
  }
  if (type == "binary") {
    if (scale == "mean") return(each_arm(d, function(y) prop.test(sum(y), length(y), correct = FALSE)))
    if (scale == "difference") return(prop.test(table(d$arm, d$outcome)[2:1, 2:1], correct = FALSE)$conf.int)
    return(ratio(glm(outcome ~ arm, binomial(if (scale == "odds_ratio") "logit" else "log"), d)))
  }
  if (scale == "odds_ratio") return(ratio(polr(factor(outcome) ~ arm, d, Hess = TRUE)))
  if (scale == "mean") each_arm(d, t.test) else t.test(d$outcome[d$arm == 1], d$outcome[d$arm == 0])$conf.int
}

data <- read.csv(given[4])
failed <- rep(NA, if (scale == "mean") 4 else 2)
found <- sapply(split(data, data$trial), function(d) tryCatch(suppressWarnings(limits(d)), error = function(e) failed))
write.csv(t(found), given[5], row.names = FALSE)
