# Writes results.json: R's ordinary analysis of each set in data.csv, which is simulated.
# Run it in this folder: Rscript results.R
library(survival)
library(MASS)

wald <- function(b, se) list(estimate = exp(b), limits = exp(b + c(-1, 1) * qnorm(0.975) * se), p = 2 * pnorm(-abs(b / se)))

analyses <- list(
  cox = function(d) {
    fit <- coxph(Surv(time, event) ~ arm, d)
    score_at <- function(b) coxph(Surv(time, event) ~ arm, d, init = b, iter.max = 0)$score - qchisq(0.95, 1)
    b <- unname(coef(fit))
    limits <- sapply(c(-2, 2), function(reach) uniroot(score_at, b + c(0, reach), tol = 1e-10)$root)
    c(wald(b, sqrt(vcov(fit)[1])), list(score_limits = exp(limits), score_p = unname(summary(fit)$sctest[3]),
      log_rank_p = survdiff(Surv(time, event) ~ arm, d)$pvalue))
  },
  t = function(d) {
    test <- t.test(d$outcome[d$arm == "drug"], d$outcome[d$arm == "control"])
    list(estimate = unname(-diff(test$estimate)), limits = c(test$conf.int), p = test$p.value)
  },
  prop = function(d) {
    test <- suppressWarnings(prop.test(table(d$arm, d$outcome)[2:1, 2:1], correct = FALSE))
    list(estimate = unname(-diff(test$estimate)), limits = c(test$conf.int), p = test$p.value)
  },
  nb = function(d) {
    fit <- glm.nb(outcome ~ arm + offset(log(exposure)), d, control = glm.control(1e-12, 100))
    wald(unname(coef(fit)[2]), sqrt(vcov(fit)[2, 2]))
  },
  polr = function(d) {
    fit <- polr(factor(outcome) ~ arm, d, Hess = TRUE, control = list(reltol = 1e-14))
    test <- wilcox.test(outcome ~ arm, d, exact = FALSE, correct = FALSE)
    c(wald(unname(coef(fit)), sqrt(vcov(fit)[1, 1])), list(wilcoxon_p = test$p.value))
  },
  poisson = function(d) {
    totals <- function(x) rev(tapply(x, d$arm, sum))
    test <- function(side) poisson.test(totals(d$outcome), totals(d$exposure), alternative = side)
    both <- test("two.sided")
    list(estimate = unname(both$estimate), limits = c(both$conf.int), p = both$p.value, lower_tail = test("less")$p.value)
  }
)

data <- read.csv("data.csv")
results <- lapply(split(data, data$set), function(d) analyses[[sub("_.*", "", d$set[1])]](d))
versions <- paste(R.version.string, "survival", packageVersion("survival"), "MASS", packageVersion("MASS"))
jsonlite::write_json(c(list(versions = versions), results), "results.json", auto_unbox = TRUE, digits = I(10), pretty = TRUE)
