# Writes visits.csv, which is simulated, and visits.json: nlme's REML fits to it.
# Run it in this folder: Rscript visits.R
library(nlme)
set.seed(1)

n <- 60
people <- data.frame(
  participant = seq_len(n), arm = sample(rep(c("A", "B", "C"), n / 3)),
  baseline = round(rnorm(n, 20, 3), 1), site = sample(c("north", "south", "west"), n, TRUE)
)
sigma <- outer(c(2, 3, 5), c(2, 3, 5)) * 0.7^abs(outer(1:3, 1:3, "-"))
y <- MASS::mvrnorm(n, rep(0, 3), sigma) + outer(people$baseline, c(0.9, 0.6, 0.3)) +
  outer(match(people$arm, c("A", "B", "C")), 1:3) + 2 * (people$site == "west")
y[y[, 2] < quantile(y[, 2], 0.2), 3] <- NA
y[runif(3 * n) < 0.12] <- NA
long <- data.frame(people[rep(seq_len(n), each = 3), ], visit = c("v1", "v2", "v3"), outcome = round(c(t(y)), 2))
write.csv(long, "visits.csv", row.names = FALSE, na = "", quote = FALSE)

long <- transform(na.omit(long), place = match(visit, c("v1", "v2", "v3")))
analyze <- function(formula) {
  fit <- gls(formula, long, corSymm(form = ~ place | participant), varIdent(form = ~ 1 | visit),
    control = glsControl(opt = "optim", msTol = 1e-14, msMaxIter = 1000))
  names <- paste0("visitv", rep(1:3, each = 2), ":arm", c("B", "C"))
  complete <- names(which(table(long$participant) == 3))[1]
  numbers <- function(x) paste0("[", paste(signif(x, 8), collapse = ", "), "]")
  sprintf('{"estimate": %s, "standard_error": %s, "covariance": %s}', numbers(coef(fit)[names]),
    numbers(sqrt(diag(vcov(fit)))[names]), numbers(getVarCov(fit, individual = complete)))
}
fits <- c(
  common = analyze(outcome ~ visit + visit:arm + baseline + site),
  by_visit = analyze(outcome ~ visit + visit:(arm + baseline + site))
)
writeLines(c("{", paste0(' "', names(fits), '": ', fits, c(",", "")), "}"), "visits.json")
